"""Times `bisect --all` from an empty cache, and compares it with a bare script that does the same with uv.

    python benchmarks/cold_map.py [--rounds N]

Both run one case on every ONNX Runtime release. The script builds four environments at a time, as of each
release's date, and runs the model once in each. It is given the list of releases, and does not test the
environments that it builds.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

from measuring import CASES
from uv import find_uv_bin

CASE = CASES / "pad-avgpool-fusion"
UV = find_uv_bin()
BARE_CHECK = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
(actual,) = session.run(None, dict(numpy.load("inputs.npz")))
print("pass" if numpy.allclose(actual, numpy.load("expected.npz")["y"], 1e-3, 1e-4) else "mismatch")
"""


def with_empty_caches(folder: str) -> dict[str, str]:
    caches = {"INFERMATRIX_CACHE": folder, "UV_CACHE_DIR": f"{folder}/uv"}
    return {**os.environ, **caches, "ORT_DISABLE_TELEMETRY": "1"}


def map_with_infermatrix(folder: str) -> list[dict[str, str]]:
    """Run `bisect --all`, and return each release with its date and status."""
    command = [sys.executable, "-m", "harness", "bisect", str(CASE / "model.onnx"), "--all", "--format=json"]
    command += [f"--inputs={CASE}/inputs.npz", f"--expected={CASE}/expected.npz", "--framework=onnxruntime"]
    finished = subprocess.run(
        [*command, f"--results={folder}"], env=with_empty_caches(folder), capture_output=True, check=True
    )
    releases: list[dict[str, str]] = json.loads(finished.stdout)["releases"]
    return releases


def map_with_bare_script(folder: str, releases: list[dict[str, str]]) -> list[str]:
    """Return the status of each release, found with uv and a bare check."""

    def run(*command: str) -> str:
        variables = with_empty_caches(folder)
        return subprocess.run(
            command, env=variables, cwd=CASE, capture_output=True, text=True, check=True
        ).stdout

    def status(release: dict[str, str]) -> str:
        place, cutoff = f"{folder}/{release['version']}", date.fromisoformat(release["date"]) + timedelta(3)
        run(UV, "venv", "--no-project", "--python", sys.executable, place)
        pinned = f"onnxruntime=={release['version']}"
        run(UV, "pip", "install", "--python", place, f"--exclude-newer={cutoff}", pinned)
        return run(f"{place}/bin/python", "-c", BARE_CHECK).strip()

    with ThreadPoolExecutor(4) as executor:
        return list(executor.map(status, releases))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    for _ in range(parser.parse_args().rounds):
        with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
            start = time.monotonic()
            releases = map_with_infermatrix(ours)
            middle = time.monotonic()
            statuses = map_with_bare_script(theirs, releases)
            own_s, bare_s = middle - start, time.monotonic() - middle
        if statuses != [release["status"] for release in releases]:
            sys.exit(f"the statuses differ: {statuses}")
        print(
            f"{len(releases)} releases: {own_s:.1f} s against {bare_s:.1f} s, {own_s / bare_s:.2f} times",
            flush=True,
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
