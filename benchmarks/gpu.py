"""Runs examples/gpu.yaml on an NVIDIA GPU, prints its table, and checks where each cell ran.

    python benchmarks/gpu.py [--interpreter BLOCK=PYTHON]... [--model FILE]

The options are for a machine with no network, on which the frameworks and MiniLM are already present.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

MATRIX = Path(__file__).resolve().parent.parent / "examples" / "gpu.yaml"
FIRST_WITH_TF32 = 8.0


def matrix_with(interpreters: list[str], model: Path | None) -> dict[str, Any]:
    """Read the matrix, make its paths absolute, and put in the given interpreters and model."""
    matrix: dict[str, Any] = yaml.load(MATRIX.read_text(), yaml.BaseLoader)
    for key in ("model", "inputs", "expected"):
        matrix["cases"]["conv-add"][key] = str(MATRIX.parent / matrix["cases"]["conv-add"][key])
    if model is not None:
        matrix["cases"]["minilm"]["model"] = str(model.resolve())
    for block, _, python in (typed.partition("=") for typed in interpreters):
        matrix["frameworks"][block]["interpreter"] = python
    return matrix


def unexpected_cells(cells: list[dict[str, Any]]) -> list[str]:
    """Describe each GPU cell whose status or precision is not the one that it should have."""
    on_gpu = {(cell["block"], cell["config"]): cell for cell in cells if cell["device"] != "cpu"}
    has_tf32 = float(on_gpu["gpu-build", "default"]["compute_capability"] or 0) >= FIRST_WITH_TF32
    wanted = {
        ("gpu-build", "default"): ("pass", "tf32" if has_tf32 else "f32"),
        ("gpu-build", "no-tf32"): ("pass", "f32"),
        ("cpu-build", "default"): ("fallback", "f32"),
        ("opencv", "default"): ("fallback", "f32"),
        ("opencv", "classic"): ("pass", "f32"),
    }
    found = {key: (on_gpu[key]["status"], on_gpu[key]["precision"]) for key in wanted}
    return [
        f"{on_gpu[key]['id']} is {found[key]}, not {wanted[key]}"
        for key in wanted
        if found[key] != wanted[key]
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--interpreter", action="append", default=[], metavar="BLOCK=PYTHON")
    parser.add_argument("--model", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "harness"]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, MATRIX.name)
        source.write_text(json.dumps(matrix_with(arguments.interpreter, arguments.model)))
        finished = subprocess.run([*command, "run", source, "--format", "json"], stdout=subprocess.PIPE)
    if not finished.stdout:
        return finished.returncode
    run = json.loads(finished.stdout)
    subprocess.run([*command, "report", run["run"]])
    for fault in (found := unexpected_cells(run["cells"])):
        print(f"unexpected: {fault}", file=sys.stderr)
    return int(bool(found)) or finished.returncode


if __name__ == "__main__":
    sys.exit(main())
