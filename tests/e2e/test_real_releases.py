"""Real bugs in real releases of the four frameworks."""

import subprocess

import numpy as np
from graphs import declared, node, save
from onnx import TensorProto, helper
from project import ROOT, case, require_python, smoke_case


def test_the_shipped_matrix_shows_bugs_coming_and_going_and_stays_green(project):
    finished = project.run(ROOT / "matrix.yaml", "--only", "device=cpu", "--isolation", "venv", timing=True)
    assert finished.code == 0
    assert {cell["id"]: cell["status"] for cell in finished.cells if cell["status"] != "pass"} == {
        "pad-pool/onnxruntime/1.19.0/cpu/default": "mismatch",
        "pad-pool/onnxruntime/1.20.1/cpu/default": "mismatch",
        "pad-pool/contained/1.19.0/cpu/default": "mismatch",
        "reduce-transpose/openvino/2024.5.0/cpu/default": "mismatch",
        "conv-add/opencv/4.7.0.72/cpu/default": "mismatch",
        "interpolate/paddle/3.3.1/cpu/default": "error",
    }
    for cell in finished.cells:
        assert cell["known"] == (cell["status"] != "pass")
        assert cell["environment"]["packages"][cell["package"]] == cell["version"]
        assert "openvino-telemetry" not in cell["environment"]["packages"]
        if cell["status"] != "error":
            assert 0 < cell["latency"]["median_ms"] <= cell["latency"]["p90_ms"]
    page = " ".join(project.command("report").out.split())
    assert "It passes in 1.18.1, and again in 1.21.0. 1.19.0 and 1.20.1 pass with config unoptimised." in page


def test_onnxruntime_tells_unsupported_from_error_with_a_reference_that_needs_the_third_voter(project):
    blocks = {"onnxruntime": {"versions": ["1.15.0", "1.19.0", "1.20.0", "1.20.1"]}}
    project.matrix({"m": case("skip-rmsnorm-fp16-error", expected=False)}, blocks)
    finished = project.run()
    assert [cell["status"] for cell in finished.cells] == ["unsupported", "pass", "error", "pass"]
    assert finished.code == 1
    assert (finished.cells[1]["precision"], finished.cells[2]["stage"]) == ("f16", "infer")
    assert "unoptimised and openvino" in finished.cells[1]["reference"]
    assert finished.cells[0]["environment"]["resolved_as_of"] == "2023-05-27"


def test_a_race_is_caught(project):
    configs = {"two": {"intra_op_num_threads": 2}, "one": {"threads": 1}}
    project.matrix(
        {"m": case("scatternd-add-race")}, {"onnxruntime": {"versions": "1.21.0", "configs": configs}}
    )
    found = project.run(timing=True).statuses("config")
    assert found["one"] == "pass"
    assert found["two"] in ("flaky", "mismatch")


def test_opencv_is_judged_output_by_output_and_its_conventions_are_no_fault(project):
    cases = {"two": case("reshape-max"), "3d": case("input-3d-as-channels")}
    project.matrix(cases, {"opencv": {"versions": ["4.5.5", "4.8.0", "5.1"]}})
    cells = project.run().by("case", "requested")
    assert [cell["status"] for cell in cells.values()] == [
        "error",
        "mismatch",
        "pass",
        "pass",
        "pass",
        "pass",
    ]
    assert [output["name"] for output in cells["two", "4.8.0"]["outputs"]] == ["a", "b"]


def test_openvino_reads_onnx_converts_it_and_reads_ir(project):
    configs = {"default": {}, "ir": {"model_format": "ir"}}
    project.matrix(
        {"m": case("logsumexp-overflow")},
        {"openvino": {"versions": ["2024.4", "2026.5.0"], "configs": configs}},
    )
    cells = project.run().cells
    assert [cell["status"] for cell in cells] == ["mismatch", "mismatch", "pass", "pass"]
    assert "inf" in cells[0]["symptoms"]

    python = project.install("3.11", "--no-deps", "openvino==2024.4.0", "numpy<2", "packaging")
    convert = "import openvino as ov, sys; ov.save_model(ov.Core().read_model(sys.argv[1]), 'ir.xml', False)"
    subprocess.run([python, "-c", convert, smoke_case()["model"]], cwd=project.folder, check=True)
    cases = {"given": {**smoke_case(), "model": "ir.xml"}, "alone": {"model": "ir.xml"}}
    project.matrix(cases, {"openvino": {"versions": "2024.5"}, "onnxruntime": {"versions": "1.21.0"}})
    cells = project.run().cells
    assert [cell["status"] for cell in cells] == ["pass", "unsupported"] * 2
    assert "no other framework reads this model" in cells[2]["reference"]


def test_paddle_reads_both_formats_and_is_its_own_reference(project):
    cases = {"pir": case("onednn-interpolate-pir", expected=False), "legacy": smoke_case("pdmodel")}
    project.matrix(cases, {"paddle": {"versions": ["2.6.2", "3.3.1"]}})
    cells = project.run().cells
    assert [cell["status"] for cell in cells] == ["unsupported", "error", "pass", "pass"]
    assert "alone" in cells[0]["reference"]


def test_the_worker_runs_on_python_3_7(project):
    require_python("3.7")
    blocks = {
        "openvino": {
            "versions": "2022.2",
            "python": "3.7",
            "configs": {"default": {}, "ir": {"model_format": "ir"}},
        },
        "opencv": {"versions": "4.6", "python": "3.7"},
        "onnxruntime": {"versions": "1.14", "python": "3.7"},
    }
    project.matrix({"m": smoke_case()}, blocks)
    cells = project.run(timing=True).cells
    assert [(c["status"], c["environment"]["python"][:4], bool(c["latency"])) for c in cells] == [
        ("pass", "3.7.", True)
    ] * 4


def test_a_pretrained_model_from_the_hub_raises_no_alarm(project):
    only = ["--only", "device=cpu", "--only", "version=1.20,2024.6,latest"]
    finished = project.run(ROOT / "examples" / "minilm.yaml", *only)
    assert [cell["status"] for cell in finished.cells] == ["pass"] * 6
    assert finished.code == 0


def test_every_kind_of_tensor_makes_the_round_trip(project):
    nodes = [
        node("ReduceSum", ["x"], ["scalar"], keepdims=0),
        node("ArgMax", ["x"], ["labels"], axis=1, keepdims=0),
        node("Greater", ["x", "level"], ["above"]),
        node("Neg", ["nothing"], ["still/nothing"]),
    ]
    inputs = [declared("x", ["batch", 4]), declared("level", []), declared("nothing", [0, 3])]
    outputs = [
        declared("scalar", []),
        declared("labels", ["batch"], "int64"),
        declared("above", ["batch", 4], "bool"),
        declared("still/nothing", [0, 3]),
    ]
    model = save(project.folder / "kinds.onnx", nodes, inputs, outputs)
    blocks = {"onnxruntime": {"versions": "1.21.0"}, "openvino": {"versions": "2026.5.0"}}
    project.matrix({"m": {"model": model, "shapes": {"batch": 3}}}, blocks)
    for cell in project.run().cells:
        found = [(output["status"], output["shape"]) for output in cell["outputs"]]
        assert found == [("pass", []), ("pass", [3]), ("pass", [3, 4]), ("pass", [0, 3])]


def test_without_a_reference_to_trust_nothing_is_called_right_or_wrong(project):
    reshape = [node("Reshape", ["x", "to"], ["y"])]
    signature = [declared("x", ["n", "m"])], [declared("y", [7])]
    model = save(project.folder / "misfit.onnx", reshape, *signature, {"to": np.int64([7])})
    cases = {"misfit": {"model": model, "shapes": {"x": [2, 4]}}}
    project.matrix(cases, {"onnxruntime": {"versions": "1.21.0"}})
    finished = project.run()
    assert finished.statuses("case") == {"misfit": "unjudged"}
    assert "generated inputs" in finished.cells[0]["message"]
    assert finished.code == 1


def test_a_named_cell_can_be_the_reference_even_when_only_leaves_it_out(project):
    named = {**case("pad-avgpool-fusion", expected=False), "reference": {"version": "1.18"}}
    project.matrix({"m": named}, {"onnxruntime": {"versions": ["1.18.1", "1.19.0"]}})
    (cell,) = project.run("--only", "version=1.19").cells
    assert cell["status"] == "mismatch"
    assert "m/onnxruntime/1.18.1/cpu/default" in cell["reference"]


def test_outputs_that_expected_leaves_out_are_voted(project):
    np.savez(project.folder / "a.npz", a=np.load(case("reshape-max")["expected"])["a"])
    project.matrix(
        {"m": {**case("reshape-max"), "expected": "a.npz"}}, {"onnxruntime": {"versions": "1.21.0"}}
    )
    (cell,) = project.run().cells
    assert [output["status"] for output in cell["outputs"]] == ["pass", "pass"]
    assert cell["reference"].startswith("the expected values given for a; for the rest, voted")


def test_arithmetic_hidden_in_a_loop_and_types_that_numpy_lacks_raise_no_alarm(project):
    """On a CPU with bf16, OpenVINO runs an LSTM's body at bf16 and reports only f32 around it."""
    lstm = [node("LSTM", ["x", "w", "r"], ["", "y"], hidden_size=3)]
    inputs = [declared("x", [4, 1, 2]), declared("w", [1, 12, 2]), declared("r", [1, 12, 3])]
    cast = [node("Cast", ["x"], ["y"], to=TensorProto.FLOAT8E5M2)]
    tiny = helper.make_tensor_value_info("y", TensorProto.FLOAT8E5M2, [4, 1, 2])
    cases = {
        "lstm": save(project.folder / "lstm.onnx", lstm, inputs, [declared("y", [1, 1, 3])]),
        "float8": save(project.folder / "f8.onnx", cast, inputs[:1], [tiny], opset=19, ir_version=9),
    }
    project.matrix(cases, {"openvino": {"versions": "2026.5.0"}})
    assert project.run().statuses("case") == {"lstm": "pass", "float8": "unjudged"}
