"""Measures how much time a warm container adds for each environment, over a warm virtual environment.

    python benchmarks/container_overhead.py [ROUNDS]

The CPU cells of matrix.yaml run one environment at a time, in virtual environments and in containers in turn.
A first round, which is not counted, fills the caches.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MATRIX = Path(__file__).parent.parent / "matrix.yaml"
BLOCKS = ("onnxruntime", "openvino", "opencv", "paddle")


def run(block: str, isolation: str) -> tuple[float, dict[str, str], int]:
    """Run one block, and return the seconds taken, the statuses and the number of environments."""
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-m", "harness", "run", str(MATRIX), "--results", results, "--jobs", "1"]
        command += ["--only", f"block={block}", "--only", "device=cpu", "--isolation", isolation]
        start = time.monotonic()
        finished = subprocess.run(
            [*command, "--no-timing", "--format", "json"], capture_output=True, text=True
        )
        seconds = time.monotonic() - start
    if finished.returncode:
        sys.exit(f"{block} in {isolation} did not run cleanly:\n{finished.stderr}")
    cells = json.loads(finished.stdout)["cells"]
    return seconds, {cell["id"]: cell["status"] for cell in cells}, len({cell["version"] for cell in cells})


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    for block in BLOCKS:
        pairs = [(run(block, "venv"), run(block, "docker")) for _ in range(rounds + 1)][1:]
        if any(plain[1] != contained[1] for plain, contained in pairs):
            sys.exit(f"{block}: the statuses differ in containers")
        added = [(contained[0] - plain[0]) / plain[2] for plain, contained in pairs]
        spread = f"{min(added):+.2f} to {max(added):+.2f}"
        print(f"{block}: {statistics.median(added):+.2f} s an environment ({spread})", flush=True)


if __name__ == "__main__":
    main()
