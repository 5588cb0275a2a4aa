"""Runs ONNX's operator cases without infermatrix, as the baselines of throughput.py.

    python bare_loops.py loop|fork|spawn FOLDER JOBS

The interpreter needs onnxruntime and onnx. Each case's status is printed as JSON.
"""

import json
import os
import sys

import numpy as np
import onnx
import onnxruntime

RTOL, ATOL = 1e-3, 1e-7
STATUSES = ("pass", "differs", "raises", "no-numpy-type")


def tensors(folder, stem, declared):
    """Read a case's inputs or outputs. Return None if one of them has a type that numpy lacks."""
    found = {}
    for position, value in enumerate(declared):
        path = f"{folder}/test_data_set_0/{stem}_{position}.pb"
        # Types past COMPLEX128 are bfloat16 and the 8- and 4-bit ones.
        if not 0 < value.type.tensor_type.elem_type <= onnx.TensorProto.COMPLEX128:
            return None
        if os.path.exists(path):
            found[value.name] = onnx.numpy_helper.to_array(onnx.load_tensor(path))
    return found


def agrees(got, right):
    if got.shape != right.shape or got.dtype != right.dtype:
        return False
    if right.dtype.kind in "fc":
        return np.allclose(got.astype(complex), right.astype(complex), RTOL, ATOL, equal_nan=True)
    return np.array_equal(got, right)


def status_of(folder):
    graph = onnx.load(f"{folder}/model.onnx").graph
    inputs, expected = tensors(folder, "input", graph.input), tensors(folder, "output", graph.output)
    if inputs is None or expected is None:
        return "no-numpy-type"
    try:
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx", providers=["CPUExecutionProvider"])
        outputs = session.run(list(expected), inputs)
    except Exception:
        return "raises"
    return "pass" if all(map(agrees, outputs, expected.values())) else "differs"


def in_processes(folders, jobs, spawn):
    """Run each case in a process of its own, which is either forked or started afresh."""
    running, statuses = {}, {}

    def reap():
        pid, status = os.wait()
        statuses[running.pop(pid)] = STATUSES[os.WEXITSTATUS(status)] if os.WIFEXITED(status) else "raises"

    for folder in folders:
        if len(running) == jobs:
            reap()
        if spawn:
            pid = os.posix_spawn(sys.executable, [sys.executable, __file__, "one", folder, "1"], os.environ)
        elif (pid := os.fork()) == 0:
            os._exit(STATUSES.index(status_of(folder)))
        running[pid] = folder
    while running:
        reap()
    return statuses


def main(mode, root, jobs):
    if mode == "one":
        sys.exit(STATUSES.index(status_of(root)))
    folders = [f"{root}/{name}" for name in sorted(os.listdir(root))]
    if mode == "loop":
        statuses = {folder: status_of(folder) for folder in folders}
    else:
        statuses = in_processes(folders, int(jobs), spawn=mode == "spawn")
    print(json.dumps({os.path.basename(folder): status for folder, status in statuses.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
