"""Times infermatrix on ONNX's 1,288 operator cases, and compares it with bare loops over the same cases.

python benchmarks/throughput.py [--scale | --against PYTHON]
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measuring import INFERMATRIX, add_against_option, make_venv, measure, side_by_side

BARE = Path(__file__).with_name("bare_loops.py")
AS_BARE = {"pass": "pass", "mismatch": "differs", "flaky": "differs"}
PRINT_PEAK_MIB = """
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
    """Translate a cell's status to the one that bare_loops.py would give."""
    return "no-numpy-type" if cell["stage"] == "inputs" else AS_BARE.get(cell["status"], "raises")


def compare_with_bare_loops(python, cases, work, jobs):
    """Time infermatrix and each bare loop once, and count the statuses that agree."""
    ours = measure(INFERMATRIX, "run", cases, *options(work), "--jobs", jobs, "--format", "json")
    bare = {mode: measure(python, BARE, mode, cases, jobs) for mode in ("loop", "fork", "spawn")}
    cells, right = json.loads(ours.out)["cells"], json.loads(bare["loop"].out)
    print(f"infermatrix: {ours.seconds:.1f} s, {dict(Counter(cell['status'] for cell in cells))}")
    print(f"agree with the bare loop: {sum(as_bare(c) == right[c['case']] for c in cells)} of {len(right)}")
    for mode, taken in bare.items():
        print(f"{mode}: {taken.seconds:.1f} s, {taken.seconds / ours.seconds:.2f} times ours")


def compare_checkouts(other, cases, work, jobs, rounds):
    """Time this checkout and another on the same cases, and check that their statuses agree."""
    commands, statuses = {"this": INFERMATRIX, "other": other}, {}

    def seconds_of(side, source=cases):
        # Neither may reuse or invalidate what the other has stored.
        own = work / side
        arguments = ["run", source, *options(own), "--jobs", jobs, "--format", "json"]
        taken = measure(commands[side], *arguments, INFERMATRIX_CACHE=str(own / "cache"))
        statuses[side] = {cell["case"]: cell["status"] for cell in json.loads(taken.out)["cells"]}
        return taken.seconds

    for side in commands:
        seconds_of(side, cases / "test_abs")
    side_by_side("throughput", rounds, seconds_of)
    if differing := statuses["this"].items() ^ statuses["other"].items():
        sys.exit(f"The statuses differ: {sorted(differing)}")
    print(f"All {len(statuses['this']):,} statuses agree.")


def scale(cases, work):
    """Print the time and the host's peak memory for the cases, and for ten times as many cells."""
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
        taken = measure(sys.executable, "-c", PRINT_PEAK_MIB, "run", folder, *options(work, version))
        print(f"{label}: {taken.seconds:.0f} s, {float(taken.out):.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--scale", action="store_true", help="Measure time and memory with ten times the cells."
    )
    add_against_option(modes)
    parser.add_argument("--rounds", type=int, default=4, help="Set the number of rounds for --against.")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        python = make_venv(work / "venv", "onnxruntime==1.22.0", "onnx==1.17.0", "numpy<2.3")
        cases = next((work / "venv").glob("lib/*/site-packages/onnx/backend/test/data/node"))
        if arguments.against:
            compare_checkouts(arguments.against, cases, work, arguments.jobs, arguments.rounds)
            return
        measure(INFERMATRIX, "run", cases / "test_abs", *options(work))
        if arguments.scale:
            scale(cases, work)
        else:
            compare_with_bare_loops(python, cases, work, arguments.jobs)


if __name__ == "__main__":
    main()
