"""ONNX's operator cases: infermatrix against bare loops, and how it grows with ten times the cells."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measuring import INFERMATRIX, make_venv, measure

BARE = Path(__file__).with_name("bare_loops.py")
AS_BARE = {"pass": "pass", "mismatch": "differs", "flaky": "differs"}
PEAK = """
import resource, sys
from harness.cli import main
sys.stdout = open("/dev/null", "w")
main(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, file=sys.__stdout__)
"""
TEN_RELEASES = "1.22.0,1.22.1,1.23.0,1.23.1,1.23.2,1.24.1,1.24.2,1.24.3,1.24.4,1.25.0"


def options(work, version="1.22.0"):
    return ["--framework", "onnxruntime", "--version", version, "--no-timing", "--results", work / "results"]


def as_bare(cell):
    return "exotic" if cell["stage"] == "inputs" else AS_BARE.get(cell["status"], "raises")


def compare(python, cases, work, jobs):
    ours = measure(INFERMATRIX, "run", cases, *options(work), "--jobs", jobs, "--format", "json")
    bare = {mode: measure(python, BARE, mode, cases, jobs) for mode in ("loop", "fork", "spawn")}
    cells, right = json.loads(ours.out)["cells"], json.loads(bare["loop"].out)
    print(f"infermatrix: {ours.seconds:.1f} s, {dict(Counter(cell['status'] for cell in cells))}")
    print(f"agree with the bare loop: {sum(as_bare(c) == right[c['case']] for c in cells)} of {len(right)}")
    for mode, taken in bare.items():
        print(f"{mode}: {taken.seconds:.1f} s, {taken.seconds / ours.seconds:.2f} times ours")


def scale(cases, work):
    copies = work / "copies"
    copies.mkdir()
    for number in range(10):
        (copies / str(number)).symlink_to(cases)
    measure(INFERMATRIX, "run", cases / "test_abs", *options(work, TEN_RELEASES))
    for label, folder, version in (
        ("1,288 cells", cases, "1.22.0"),
        ("12,880 cells, ten releases", cases, TEN_RELEASES),
        ("12,880 cells, ten copies", copies, "1.22.0"),
    ):
        taken = measure(sys.executable, "-c", PEAK, "run", folder, *options(work, version))
        print(f"{label}: {taken.seconds:.0f} s, {float(taken.out):.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true", help="Measure the growth, and not the ratios.")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        python = make_venv(work / "venv", "onnxruntime==1.22.0", "onnx==1.17.0", "numpy<2.3")
        cases = next((work / "venv").glob("lib/*/site-packages/onnx/backend/test/data/node"))
        measure(INFERMATRIX, "run", cases / "test_abs", *options(work))
        if arguments.scale:
            scale(cases, work)
        else:
            compare(python, cases, work, arguments.jobs)


if __name__ == "__main__":
    main()
