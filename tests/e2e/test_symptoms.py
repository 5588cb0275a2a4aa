"""Faults that no CPU release shows on demand, made by tampering with a real ONNX Runtime's results."""

import os

import pytest
from graphs import unary
from project import smoke_case

TAMPERING = """\
import os, numpy as np, onnxruntime
honest, calls = onnxruntime.InferenceSession.run, []
def run(self, names, feed):
    (y,) = honest(self, names, feed)
    calls.append(y)
    is_timing = "timing" in open("stage").read()
    return [{fault}]
onnxruntime.InferenceSession.run = run
"""


@pytest.fixture
def tampered(project, ort_python):
    def cell(fault, timing=False):
        project.write("fault/sitecustomize.py", TAMPERING.format(fault=fault))
        config = {"env": {"PYTHONPATH": str(project.folder / "fault")}}
        block = {"interpreter": ort_python, "configs": {"default": config}}
        project.matrix({"m": {"model": unary(project.folder / "m.onnx", "Tanh")}}, {"onnxruntime": block})
        return project.run(timing=timing).cells[0]

    return cell


@pytest.mark.parametrize(
    ("fault", "status", "symptoms"),
    [
        ("y * 0 + 0.0542", "mismatch", ["constant", "ignores-input"]),
        ("np.zeros_like(y)", "mismatch", ["all-zeros", "ignores-input"]),
        ("calls[0]", "mismatch", ["ignores-input"]),
        ("y + 1 if len(calls) == 3 else y", "flaky", ["values"]),
        ("y * np.float32(1 + 2e-7 * len(calls)) + (len(calls) == 30)", "flaky", ["values"]),
        ("y * np.float32(1 + 2e-7 * len(calls))", "pass", []),
        ("y if np.array_equal(y, calls[0]) else os.abort()", "pass", []),
    ],
    ids=["constant", "zeros", "stale", "once", "once-amid-noise", "noise", "only-our-second-input-crashes"],
)
def test_named(tampered, fault, status, symptoms):
    cell = tampered(fault)
    assert (cell["status"], cell["symptoms"]) == (status, symptoms)


@pytest.mark.parametrize(
    "fault",
    [
        "y + 1 if is_timing else y",
        "os.abort() if is_timing else y",
        "y + (is_timing and len(calls) % 97 == 50)",
    ],
)
def test_what_goes_wrong_only_while_timing_is_flaky(tampered, fault):
    assert tampered(fault, timing=True)["status"] == "flaky"


def test_a_process_that_exits_quietly_is_not_a_pass(tampered):
    cell = tampered("os._exit(0)")
    assert (cell["status"], cell["stage"]) == ("crash", "infer")


def test_absent_hardware_is_found_before_anything_is_built(project):
    cache = project.own_cache()
    blocks = {"onnxruntime": {"versions": "1.21", "devices": ["cuda", "tensorrt"]}}
    project.matrix({"m": {"model": smoke_case()["model"]}}, blocks)
    finished = project.run()
    assert [(c["status"], c["package"]) for c in finished.cells] == [("unavailable", "onnxruntime-gpu")] * 2
    assert finished.code == 1
    assert not (cache / "envs").exists()


def test_a_gpu_cell_that_ran_on_the_cpu_is_fallback(project):
    """The card is only listed, so a CPU build is let through to the worker, which must notice."""
    project.write("bin/nvidia-smi", "#!/bin/sh\necho 'Tesla P40, 535.1, 6.1'\n").chmod(0o755)
    project.variables = {
        "PATH": f"{project.folder / 'bin'}:{os.environ['PATH']}",
        "CUDA_VISIBLE_DEVICES": "0",
    }
    blocks = {
        "onnxruntime": {"versions": "1.21.0", "package": "onnxruntime", "devices": "cuda", "cases": "onnx"},
        "paddle": {"versions": "3.2.2", "package": "paddlepaddle", "devices": "cuda", "cases": "paddle"},
        "opencv": {"versions": "5.1", "devices": "cuda", "cases": "onnx"},
    }
    project.matrix({"onnx": smoke_case(), "paddle": smoke_case("pdmodel")}, blocks)
    finished = project.run(timing=True)
    assert finished.statuses("block") == {
        "onnxruntime": "fallback",
        "paddle": "fallback",
        "opencv": "unavailable",
    }
    cell = finished.cells[0]
    assert (cell["placement"], cell["latency"], cell["hardware"], finished.code) == (
        "none",
        None,
        "Tesla P40",
        1,
    )
