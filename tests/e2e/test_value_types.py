"""Models with sequences, maps, optionals, bfloat16, linked weights or many outputs get their verdicts."""

import json
import resource

import numpy as np
import onnx
import pytest
import typed_models
from graphs import declared, node, save
from onnx import TensorProto, numpy_helper
from project import case

ORT = ("--framework", "onnxruntime", "--version")


def exits(finished):
    return [check["exit_status"] for check in finished.json["script_checks"]]


def diagnose(project, *arguments):
    return project.command(
        "diagnose", *arguments, "--skip", "workarounds", "--out", "out", "--format", "json"
    )


def test_a_default_classifier_is_judged_by_the_vote_by_a_cell_and_by_a_matrix(project):
    model, x = typed_models.forest(project.folder / "m.onnx"), np.linspace(-1, 1, 20, dtype="f4")[:, None]
    np.save(project.folder / "x.npy", x)
    second = np.where(x <= 0, 0.25, 0.75)
    np.savez(project.folder / "e.npz", label=(x[:, 0] > 0).astype("i8"), prob=np.hstack([1 - second, second]))
    cases = {
        "voted": model,
        "named": {"model": model, "reference": {"version": "1.21.0"}},
        "given": {"model": model, "inputs": "x.npy", "expected": "e.npz"},
    }
    project.matrix(cases, {"onnxruntime": {"versions": ["1.21.0", "1.27.0"]}})
    cells = project.run().by("case", "version")
    for name in cases:
        assert cells[name, "1.21.0"]["status"] == "pass"
        assert cells[name, "1.27.0"]["status"] == "mismatch" and "'prob'" in cells[name, "1.27.0"]["message"]


def test_sequences_optionals_and_bfloat16_are_judged_where_a_framework_has_them(project):
    folder = project.folder
    project.write("keys.json", json.dumps({"prob": [{"b": 1, "c": 2}]}))
    project.write("nothing.json", json.dumps({"maybe": None, "y": [-1, -2]}))
    scores, half = (
        typed_models.scores(folder / "scores.onnx", ["b", "a"]),
        typed_models.negated_bfloat16(folder / "half.onnx"),
    )
    ragged = {"before": [[1], [2, 3, 4]], "x": [5, 6]}
    wide = {"model": half, "inputs": {"x": [1, -2, 2.0**100, 0.5]}}
    cases = {
        "text keys": {"model": scores, "shapes": {"n": 1000}},
        "wrong key": {"model": scores, "inputs": {"x": [[1, 2]]}, "expected": "keys.json"},
        "ragged": typed_models.pieces(folder / "pieces.onnx"),
        "input": {"model": typed_models.appended(folder / "appended.onnx"), "inputs": ragged},
        "generated input": {"model": "appended.onnx", "shapes": {"before": [3, 2]}},
        "empty": {
            "model": typed_models.nothing(folder / "nothing.onnx"),
            "inputs": {"x": [1, 2]},
            "expected": "nothing.json",
        },
        "bf16 voted": half,
        "bf16 given": {**wide, "expected": {"y": [-1, 2, -(2.0**100), -0.5]}},
        "bf16 wrong": {**wide, "expected": {"y": [-1, 2, 2.0**100, -0.5]}},
    }
    project.matrix(
        cases, {"onnxruntime": {"versions": ["1.18.1", "1.21.0"]}, "openvino": {"versions": "2024.5.0"}}
    )
    cells = project.run().by("case", "version")
    for (name, version), cell in cells.items():
        is_lacking = version == "2024.5.0" and "bf16" not in name
        wanted = "unsupported" if is_lacking else "mismatch" if "wrong" in name else "pass"
        assert cell["status"] == wanted, (name, version, cell["message"])
    assert len(cells) == 27
    assert "lacks the key 'c' and has the unexpected key 'a'" in cells["wrong key", "1.21.0"]["message"]


def test_a_classifier_is_diagnosed_down_to_its_tree(project):
    model = typed_models.forest(project.folder / "m.onnx")
    finished = diagnose(project, model, *ORT, "1.27.0", "--within", ">=1.27,<=1.28.0")
    assert (finished.json["reduced"]["nodes"], exits(finished)) == (1, [1, 0])


@pytest.mark.parametrize(
    ("name", "framework", "bad", "good"),
    [
        ("pad-avgpool-fusion", "onnxruntime", "1.19.0", "1.18.1"),
        ("reduce-transpose-dropped", "openvino", "2024.5.0", "2024.4.0"),
    ],
)
def test_the_reproducer_of_a_whole_model_handles_these_types(project, name, framework, bad, good):
    model = onnx.load(case(name)["model"])
    graph, (given,), (made,) = model.graph, model.graph.input, model.graph.output
    shape = [axis.dim_value for axis in given.type.tensor_type.shape.dim]
    graph.node.insert(0, node("Cast", ["in"], [given.name], to=TensorProto.FLOAT))
    graph.node.append(node("Neg", [given.name], ["minus"]))
    graph.node.append(node("Cast", ["minus"], ["half"], to=TensorProto.BFLOAT16))
    if framework == "onnxruntime":
        graph.node.append(node("SequenceConstruct", [made.name, given.name], ["both"]))
        made.CopyFrom(typed_models.sequence("both"))
    given.CopyFrom(typed_models.bfloat16("in", shape))
    graph.output.append(typed_models.bfloat16("half", shape))
    onnx.save(model, project.folder / "m.onnx")
    options = (
        "--framework",
        framework,
        "--version",
        bad,
        "--within",
        f">={good},<={bad}",
        "--skip",
        "reduction",
    )
    assert exits(diagnose(project, "m.onnx", *options)) == [1, 0]


def test_a_model_whose_files_are_links_is_judged_and_diagnosed(project):
    model, snapshot = onnx.load(case("pad-avgpool-fusion")["model"]), project.folder / "snapshot"
    (output,) = model.graph.output
    model.graph.initializer.append(numpy_helper.from_array(np.full(1, 2, "f4"), "gain"))
    model.graph.node.append(node("Mul", [output.name, "gain"], ["doubled"]))
    output.name = "doubled"
    for tensor in model.graph.initializer[-1:]:
        (project.folder / "blob-w").write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, "w.data")
        tensor.ClearField("raw_data")
    (project.folder / "blob-m").write_bytes(model.SerializeToString())
    snapshot.mkdir()
    (snapshot / "m.onnx").symlink_to("../blob-m")
    (snapshot / "w.data").symlink_to("../blob-w")
    finished = project.run(snapshot / "m.onnx", *ORT, "1.19.0,1.27.0")
    assert finished.statuses("version") == {"1.19.0": "mismatch", "1.27.0": "pass"}
    finished = diagnose(project, snapshot / "m.onnx", *ORT, "1.19.0", "--within", ">=1.18.1,<=1.19.0")
    assert (finished.json["reduced"]["nodes"], exits(finished)) == (2, [1, 0])


def test_600_large_outputs_are_judged_with_few_file_descriptors(project):
    names, x = [f"y{number}" for number in range(600)], np.linspace(1, 2, 20_000, dtype="f4")
    nodes, outputs = (
        [node("Neg", ["x"], [name]) for name in names],
        [declared(name, x.shape) for name in names],
    )
    save(project.folder / "m.onnx", nodes, [declared("x", x.shape)], outputs)
    np.save(project.folder / "x.npy", x)
    np.savez(project.folder / "e.npz", **{**dict.fromkeys(names, -x), "y7": x})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        (cell,) = project.run("m.onnx", "--inputs", "x.npy", "--expected", "e.npz", *ORT, "1.21.0").cells
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert cell["status"] == "mismatch" and cell["message"].startswith("'y7'")
