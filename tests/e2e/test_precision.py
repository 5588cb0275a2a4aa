"""Below f32, rounding is not blamed on a release, and does not excuse a fault."""

import subprocess

import numpy as np
import pytest
from graphs import declared, node, save
from onnx import TensorProto
from project import case

RANDOM = np.random.RandomState(0)
WEIGHTS = {"w": RANDOM.standard_normal((64, 100)).astype("f4")}
# bf16 on a CPU that has it. On any other these cells run at f32, and must simply pass.
OPENVINO = {"openvino": {"versions": "2026.5.0"}}
# A stand-in for a device that rounds to bf16 when optimising, so that the judge is tried on any CPU.
ROUNDING_DEVICE = """\
import sys, numpy as np, onnxruntime
honest = onnxruntime.InferenceSession.run
def run(self, names, feed):
    adapter = sys.modules["infermatrix_adapter_onnxruntime.adapter"].ADAPTER
    observe = getattr(adapter, "honest", adapter.observe)
    adapter.honest, adapter.observe = observe, lambda *a: dict(observe(*a), precision="bf16")
    rounded = {{k: ((v.view("u4") + 0x8000) & 0xFFFF0000).view("f4") for k, v in feed.items()}}
    return [{fault} for y in honest(self, names, rounded)]
onnxruntime.InferenceSession.run = run
"""


def after_matmul(folder, operator, output, **attributes):
    nodes = [node("MatMul", ["x", "w"], ["m"]), node(operator, ["m"], ["y"], **attributes)]
    return save(folder / f"{operator}.onnx", nodes, [declared("x", [512, 64])], [output], WEIGHTS)


@pytest.fixture
def touchy(project):
    return {
        "sine": after_matmul(project.folder, "Sin", declared("y", [512, 100])),
        "labels": after_matmul(project.folder, "ArgMax", declared("y", [512, 1], "int64"), axis=1),
    }


def test_models_that_magnify_rounding_are_not_called_wrong(project, touchy):
    project.matrix(touchy, OPENVINO)
    assert set(project.run(timing=True).statuses("case").values()) <= {"pass", "unjudged"}


@pytest.mark.parametrize(("fault", "allowed"), [("y", {"pass", "unjudged"}), ("y[::-1]", {"mismatch"})])
def test_rounding_explains_only_what_rounding_can_do(project, touchy, ort_python, fault, allowed):
    project.write("device/sitecustomize.py", ROUNDING_DEVICE.format(fault=fault))
    config = {"env": {"PYTHONPATH": str(project.folder / "device")}}
    project.matrix(touchy, {"onnxruntime": {"interpreter": ort_python, "configs": {"default": config}}})
    for cell in project.run().cells:
        assert (cell["status"] in allowed, cell["precision"]) == (True, "bf16")
        assert "rounding at bf16" in cell["outputs"][0]["detail"]


def test_one_f16_output_does_not_loosen_another(project):
    nodes = [node("Neg", ["x"], ["full"]), node("Cast", ["other"], ["half"], to=TensorProto.FLOAT16)]
    inputs = [declared("x", [8, 8]), declared("other", [2])]
    model = save(
        project.folder / "m.onnx", nodes, inputs, [declared("full", [8, 8]), declared("half", [2], "f2")]
    )
    x, other = RANDOM.standard_normal((8, 8)).astype("f4"), np.float32([1, 2])
    np.savez(project.folder / "in.npz", x=x, other=other)
    np.savez(project.folder / "out.npz", full=-x * 1.005, half=(other + 1).astype("f2"))
    project.matrix(
        {"m": {"model": model, "inputs": "in.npz", "expected": "out.npz"}},
        {"onnxruntime": {"versions": "1.21.0"}},
    )
    # `other` is too small to be varied, so nothing is claimed of whether `half` heeds it.
    assert [output["symptoms"] for output in project.run().cells[0]["outputs"]] == [["values"], ["values"]]


def test_a_reference_cell_does_not_impose_its_precision_or_its_padding(project):
    cases = {
        "coarse": {
            "model": after_matmul(project.folder, "Relu", declared("y", [512, 100])),
            "reference": {"block": "openvino"},
        },
        "padded": {**case("reshape-max", expected=False), "reference": {"block": "opencv"}},
    }
    project.matrix(cases, {**OPENVINO, "opencv": {"versions": "4.12"}, "onnxruntime": {"versions": "1.21.0"}})
    assert [cell["status"] for cell in project.run("--only", "block=onnxruntime").cells] == ["pass", "pass"]


def test_weights_stored_as_f16_do_not_make_an_f32_run_count_as_f16(project):
    python = project.install("3.11", "--no-deps", "openvino==2024.4.0", "numpy<2", "packaging")
    compress = "import openvino as ov, sys; ov.save_model(ov.Core().read_model(sys.argv[1]), 'ir.xml')"
    model = after_matmul(project.folder, "Relu", declared("y", [512, 100]))
    subprocess.run([python, "-c", compress, model], cwd=project.folder, check=True)
    x = RANDOM.standard_normal((512, 64)).astype("f4")
    np.save(project.folder / "x.npy", x)
    cases = {}
    for name, factor in (("right", 1), ("off", 1.012)):
        np.save(project.folder / f"{name}.npy", np.maximum(x @ WEIGHTS["w"], 0) * np.float32(factor))
        cases[name] = {"model": "ir.xml", "inputs": "x.npy", "expected": f"{name}.npy"}
    configs = {"f32": {"INFERENCE_PRECISION_HINT": "f32"}}
    project.matrix(cases, {"openvino": {"versions": "2026.5.0", "configs": configs}})
    found = [(cell["status"], cell["precision"]) for cell in project.run().cells]
    assert found == [("pass", "f32"), ("mismatch", "f32")]
