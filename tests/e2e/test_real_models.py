"""Real releases run the five example reports, cases with several sets or formats, and a huge model."""

import numpy as np
import onnx
import pytest
from graphs import declared, node, save
from PIL import Image
from project import ROOT, SMOKE_MODELS, case, smoke_case

REPORTS = ROOT / "examples" / "reports"


@pytest.mark.parametrize(
    ("letter", "count", "sample"),
    [
        ("a", 6, "dfine/openvino/2025.2.0/gpu/no-winograd"),
        ("b", 24, "rtmpose/openvino/2023.2.0/gpu/ir"),
        ("c", 6, "ocr/paddle/2.5.1/cuda/default"),
        ("d", 4, "concat/cuda-build/4.8.0/cuda/no-fusion"),
        ("e", 2, "peaks/openvino/2024.0.0/gpu.0/f32"),
    ],
)
def test_each_report_is_one_matrix_that_lists_its_cells(project, letter, count, sample):
    cells = project.run(next(REPORTS.glob(f"{letter}-*.yaml")), "--dry-run").by("id")
    assert len(cells) == count and sample in cells


def test_report_d_runs_at_its_full_size(project):
    finished = project.run(REPORTS / "d-opencv-concat.yaml")
    assert {(cell["device"], cell["status"]) for cell in finished.cells} == {
        ("cpu", "pass"),
        ("cuda", "unavailable"),
    }
    assert finished.cells[0]["outputs"][0]["shape"] == [1, 8, 8400]


def test_a_fault_on_a_later_input_set_fails_the_cell_and_is_drawn_and_diagnosed(project):
    pad = case("pad-avgpool-fusion")
    np.save(project.folder / "dark.npy", np.zeros((1, 2, 5, 5), "f4"))
    sets = {
        "model": pad["model"],
        "inputs": ["dark.npy", pad["inputs"]],
        "expected": ["dark.npy", pad["expected"]],
    }
    project.matrix({"pad": sets}, {"onnxruntime": {"versions": ["1.19.0", "1.21.0"]}})
    finished = project.run(timing=True)
    bad, good = finished.cells
    assert (bad["status"], bad["input_sets"], good["input_sets"]) == (
        "mismatch",
        ["pass", "mismatch"],
        ["pass"] * 2,
    )
    assert bad["message"].startswith("on input set 2 (inputs.npz), 'y' has 32 of 50")
    picture = np.asarray(Image.open(finished.folder_of(bad) / bad["outputs"][0]["pictures"][0]))
    wrong, right = ((picture == colour).all(-1).sum() for colour in ((200, 20, 20), (240, 240, 240)))
    assert wrong / (wrong + right) == pytest.approx(32 / 50, abs=0.03)
    found = project.command("diagnose", "--version=1.19.0", "--skip=releases", "--format=json").json
    assert found["answered"] and found["reduced"]["nodes"] == 2


def test_one_network_in_two_formats_is_judged_by_one_voted_reference(project):
    both = {
        "model": [str(SMOKE_MODELS / name) for name in ("smoke.pdmodel", "smoke.onnx")],
        "inputs": smoke_case()["inputs"],
    }
    project.matrix({"net": both}, {"paddle": {"versions": "3.2.2"}, "onnxruntime": {"versions": "1.21.0"}})
    cells = project.run(timing=True).cells
    assert [(cell["status"], cell["model_format"]) for cell in cells] == [
        ("pass", "pdmodel"),
        ("pass", "onnx"),
    ]
    assert all(cell["reference"].startswith("voted") and cell["latency"] for cell in cells)


def test_a_model_of_over_2_gb_runs(project):
    rows, width, last = 540_000, 1024, np.arange(1024, dtype="f4")
    with (project.folder / "table.bin").open("wb") as file:
        file.seek((rows - 1) * width * 4)
        file.write(last.tobytes())
    path = save(
        project.folder / "m.onnx",
        [node("Gather", ["table", "ids"], ["y"])],
        [declared("ids", [1], "i8")],
        [declared("y", [1, width])],
    )
    model = onnx.load(path)
    table = model.graph.initializer.add(name="table", data_type=1, dims=[rows, width], data_location=1)
    table.external_data.add(key="location", value="table.bin")
    onnx.save(model, path)
    np.save(project.folder / "y.npy", last[None])
    huge = {"model": path, "inputs": {"ids": [rows - 1]}, "expected": "y.npy"}
    project.matrix({"huge": huge}, {"onnxruntime": {"versions": "1.21.0"}})
    assert (project.folder / "table.bin").stat().st_size > 2 << 30
    assert project.run().cells[0]["status"] == "pass"


def test_an_ir_with_its_weights_rounded_to_f16_passes_beside_its_onnx(project):
    weights = {"w": np.random.RandomState(0).randn(256, 256).astype("f4")}
    io = [declared("x", [4, 256])], [declared("y", [4, 256])]
    save(project.folder / "m.onnx", [node("MatMul", ["x", "w"], ["y"])], *io, weights)
    convert = "ov.save_model(ov.convert_model('m.onnx'), 'm.xml') or (lambda inputs: 1.0)"
    project.write("convert.py", f"import openvino as ov\ndef load(device, config): return {convert}")
    block = {"openvino": {"versions": "2024.5.0", "configs": {"f32": {"INFERENCE_PRECISION_HINT": "f32"}}}}
    project.matrix({"convert": {"script": "convert.py", "expected": {"output_0": 1}}}, block)
    project.run()
    project.matrix({"both": {"model": ["m.onnx", "m.xml"]}}, block)
    (cell,) = project.run().cells
    assert (cell["status"], cell["model_format"]) == ("pass", "ir") and cell["outputs"][0][
        "max_abs_error"
    ] > 1e-3
