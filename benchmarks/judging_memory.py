"""Measures how much memory the host takes to judge large tensors.

    python benchmarks/judging_memory.py [MIB]...

The figure is the peak resident size of the host's process over a whole run, mapped files included, minus that
of the same run on a tiny tensor. It is given as a multiple of the tensor's size. Workers are not counted.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

HOST = """
import sys
from harness.cli import main
main(sys.argv[1:])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
"""
COLUMNS = 4096
RUNS = {
    "right, from files": ({"inputs": "x.npy", "expected": "right.npy"}, "pass"),
    "wrong, with pictures": ({"inputs": "x.npy", "expected": "wrong.npy"}, "mismatch"),
    "wrong, by cosine": ({"inputs": "x.npy", "expected": "wrong.npy", "compare": "cosine"}, "mismatch"),
    "generated and voted": ({}, "pass"),
}


def write_case(folder: Path, rows: int) -> None:
    """Write a model that negates its input, with right expected values and half-wrong ones."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, COLUMNS]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "large", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), folder / "m.onnx"
    )
    values = np.random.default_rng(0).standard_normal((rows, COLUMNS), np.float32) * 10
    np.save(folder / "x.npy", values)
    np.save(folder / "right.npy", -values)
    values[: rows // 2] *= -1
    np.save(folder / "wrong.npy", values)


def peaks_kib(rows: int) -> dict[str, int]:
    """Return the host's peak memory in each kind of run, for a tensor with this many rows."""
    peaks = {}
    with tempfile.TemporaryDirectory() as name:
        write_case(folder := Path(name), rows)
        for label, (keys, status) in RUNS.items():
            matrix = {"cases": {"large": {"model": "m.onnx", **keys}}, "frameworks": {"onnxruntime": {}}}
            (folder / "matrix.yaml").write_text(json.dumps(matrix))
            command = [sys.executable, "-c", HOST, "run", "--no-timing", "--format", "json"]
            finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            if (found := json.loads(finished.stdout)["cells"][0]["status"]) != status:
                sys.exit(f"{label}: {found}, not {status}")
            peaks[label] = int(finished.stderr.split()[-1])
    return peaks


def main() -> None:
    idle = peaks_kib(rows=2)
    for size in map(int, sys.argv[1:] or (64, 640)):
        for label, peak in peaks_kib(size * (1 << 20) // (4 * COLUMNS)).items():
            print(f"{size} MiB, {label}: {(peak - idle[label]) / 1024 / size:.2f} times", flush=True)


if __name__ == "__main__":
    main()
