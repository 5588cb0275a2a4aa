"""Measures how much time a fleet adds to each cell.

    python benchmarks/fleet_overhead.py

The same warm matrix runs with two local jobs, and on two Dask workers on loopback.
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from measuring import CASES, INFERMATRIX, measure
from support import local_fleet

RELEASES, FEW, MANY, ROUNDS = ["1.21.0", "1.22.0"], 1, 201, 3


def main():
    folder = CASES / "pad-avgpool-fusion"
    files = {"model": "model.onnx", "inputs": "inputs.npz", "expected": "expected.npz"}
    case = {key: str(folder / name) for key, name in files.items()}
    with tempfile.TemporaryDirectory() as work, closing(local_fleet.Fleet(Path(work) / "fleet")) as fleet:
        fleet.add_workers("first", "second")

        def seconds(count, *options):
            cases = {f"case-{number}": case for number in range(count)}
            matrix = {"cases": cases, "frameworks": {"onnxruntime": {"versions": RELEASES}}}
            Path(work, "matrix.yaml").write_text(json.dumps(matrix))
            return measure(INFERMATRIX, "run", "--no-timing", *options, cwd=work, allowed=(0,)).seconds

        backends = {"local": ("--jobs", 2), "fleet": ("--scheduler", fleet.address)}
        for options in backends.values():
            seconds(FEW, *options)
        rounds = [
            {name: (seconds(FEW, *o), seconds(MANY, *o)) for name, o in backends.items()}
            for _ in range(ROUNDS)
        ]
    for name in backends:
        start = median(each[name][0] for each in rounds)
        per_cell = median(each[name][1] - each[name][0] for each in rounds) / ((MANY - FEW) * len(RELEASES))
        print(f"{name}: {start:.1f} s to start, and {per_cell * 1000:.0f} ms a cell")


if __name__ == "__main__":
    main()
