"""`diagnose`, on real bugs: the workaround, and the fewest nodes."""

import numpy as np
import onnx
import pytest
from buried import bury
from graphs import declared, endless, node, save
from onnx import compose
from project import CASES, case

PAD = case("pad-avgpool-fusion")


def diagnose(project, files, framework, version, *arguments):
    tensors = [part for key in ("inputs", "expected") if key in files for part in (f"--{key}", files[key])]
    options = ["--framework", framework, "--version", version, "--out", "out", "--format", "json"]
    return project.command("diagnose", files["model"], *tensors, *options, *arguments)


def buried(project, name):
    model, inputs = bury(CASES / name, project.folder, at_end=name == "reduce-transpose-dropped")
    assert len(onnx.load(model).graph.node) >= 200
    return {"model": model, "inputs": inputs}


def operators(finished):
    model = onnx.load(finished.json["reduced"]["model"])
    onnx.checker.check_model(model)
    assert len(model.graph.node) == finished.json["reduced"]["nodes"]
    return [each.op_type for each in model.graph.node]


def exits(finished):
    return [check["exit_status"] for check in finished.json["script_checks"]]


def test_a_fusion_bug_among_200_nodes_comes_down_to_its_pair_and_its_pass(project):
    finished = diagnose(project, buried(project, "pad-avgpool-fusion"), "onnxruntime", "1.19.0")
    found = finished.json
    assert (finished.code, operators(finished)) == (0, ["Pad", "AveragePool"])
    assert found["workarounds"][0] == {"disabled_optimizers": ["Pad_Fusion"]}
    assert {"graph_optimization_level": "ORT_DISABLE_ALL"} in found["workarounds"]
    assert found["cures"][0]["cost"]["median_ms"] > 0 and found["cures"][0]["cost"]["baseline_ms"] > 0
    pairs = [(pair["version"], pair["status"], pair["without"]) for pair in found["pairs"]]
    assert pairs == [("1.20.1", "pass", "mismatch"), ("1.21.0", "pass", "pass")]
    assert exits(finished) == [1, 0, 0, 0]
    fed = np.load(project.folder / "out" / "inputs.npz")["x"]
    raw = np.load(project.folder / "buried.npz")["raw_x"]
    assert 0 < np.abs(fed - raw).max() < 1, "the real tensor from inside the graph"


@pytest.mark.parametrize(
    ("name", "framework", "version", "faulty"),
    [
        ("reduce-transpose-dropped", "openvino", "2024.5.0", ["ReduceMax", "Transpose"]),
        ("einsum-empty-crash", "onnxruntime", "1.21.0", ["Einsum"]),
        ("if-inline-initializer-load", "onnxruntime", "1.25.0", ["If"]),
    ],
)
def test_wrong_shapes_crashes_and_load_errors_are_reduced_too(project, name, framework, version, faulty):
    skipped = ["--skip", "releases", "--skip", "workarounds"]
    finished = diagnose(project, buried(project, name), framework, version, *skipped)
    assert (operators(finished), exits(finished)) == (faulty, [1])


def test_the_pass_at_fault_is_named_before_one_that_only_enables_it(project):
    """Also with dynamic axes, computed constants, a sequence, and nodes out of order."""
    nodes = [
        node("Relu", ["pooled"], ["y"]),
        node("SplitToSequence", ["x"], ["pieces"], axis=1),
        node("ConcatFromSequence", ["pieces"], ["joined"], axis=1),
        node("Constant", [], ["half"], value_ints=[0, 0, 1, 1]),
        node("Concat", ["half", "half"], ["pads"], axis=0),
        node("Pad", ["joined", "pads"], ["padded"]),
        node("AveragePool", ["padded"], ["pooled"], kernel_shape=[3, 3], pads=[0] * 4),
    ]
    shape = ["batch", 2, 5, 5]
    model = save(project.folder / "m.onnx", nodes, [declared("x", shape)], [declared("y", shape)])
    np.save(project.folder / "y.npy", np.maximum(np.load(PAD["expected"])["y"], 0))
    files = {"model": model, "inputs": PAD["inputs"], "expected": "y.npy"}
    finished = diagnose(project, files, "onnxruntime", "1.19.0", "--skip", "releases")
    changes = [cure["change"] for cure in finished.json["cures"]]
    assert changes[:2] == ["disabled_optimizers=[Pad_Fusion]", "disabled_optimizers=[ConstantFolding]"]
    assert operators(finished) == ["Pad", "AveragePool"]


def test_a_flag_that_removes_the_error_and_gives_wrong_values_is_no_cure(project):
    files = case("skip-rmsnorm-fp16-error")
    found = diagnose(project, files, "onnxruntime", "1.20.0", "--skip", "releases").json
    assert found["workarounds"] == []
    (false_cure,) = found["false_cures"]
    assert false_cure["change"] == "config_entries.session.disable_prepacking=1"
    # Its values depend on what the heap held, and are now and then right.
    assert false_cure["status"] in ("mismatch", "flaky")


def test_a_flag_that_cures_it_only_after_an_upgrade_is_found_and_said_to_be_needed(project):
    """Two real bugs in one model: a crash that no flag avoids, and a load error that outlives it."""
    names = ("einsum-empty-crash", "if-inline-initializer-load")
    first, second = (onnx.load(CASES / name / "model.onnx") for name in names)
    first = compose.add_prefix(first, "first_")
    for field in ("node", "input", "output", "initializer"):
        getattr(second.graph, field).extend(getattr(first.graph, field))
    onnx.save(second, project.folder / "both.onnx")
    tensors = {f"first_{key}": value for key, value in np.load(CASES / names[0] / "inputs.npz").items()}
    np.savez(project.folder / "both.npz", **tensors, **np.load(CASES / names[1] / "inputs.npz"))
    files = {"model": "both.onnx", "inputs": "both.npz"}
    found = diagnose(project, files, "onnxruntime", "1.24.4", "--within", ">=1.24.4,<=1.28").json
    assert found["workarounds"] == []
    pair = found["pairs"][0]
    assert (pair["version"], pair["status"], pair["without"]) == ("1.25.0", "pass", "error")
    assert pair["config"] == {"disabled_optimizers": ["ConstantFolding"]}


@pytest.mark.parametrize(
    ("name", "framework", "version", "cure"),
    [
        ("conv-add-shared-branch", "opencv", "4.7.0", {"fusion": False}),
        ("reducesum-add-fusion", "openvino", "2024.1.0", {"SNIPPETS_MODE": "IGNORE_CALLBACK"}),
        ("onednn-interpolate-pir", "paddle", "3.3.1", {"mkldnn": False}),
    ],
)
def test_each_frameworks_cure_is_found_and_works_in_its_script_and_as_a_config(
    project, name, framework, version, cure
):
    finished = diagnose(project, case(name), framework, version, "--skip", "releases")
    assert cure in finished.json["workarounds"]
    assert (finished.code, exits(finished)) == (0, [1, 0])
    configs = {str(i): config for i, config in enumerate(finished.json["workarounds"])}
    project.matrix({"m": case(name)}, {framework: {"versions": version, "configs": configs}})
    assert set(project.run().statuses("config").values()) == {"pass"}
    if framework == "paddle":
        assert finished.json["reduced"] is None and "only ONNX" in finished.json["not_reduced"]
        assert (project.folder / "out" / "model.pdiparams").exists()


def test_the_users_own_flag_may_be_the_fault(project):
    arguments = ["--config", "fusion=off", "--skip", "releases"]
    found = diagnose(project, case("conv-add-shared-branch"), "opencv", "5.1.0", *arguments).json
    assert (found["workarounds"][0], found["cures"][0]["change"]) == ({}, "fusion left out")


def test_a_spent_budget_is_said_and_the_rest_is_still_written(project):
    finished = diagnose(project, PAD, "onnxruntime", "1.19.0", "--budget", "0.001", "--skip", "releases")
    assert (finished.code, finished.json["reduced"], exits(finished)) == (0, None, [1])
    assert "budget" in finished.json["not_reduced"] and not finished.json["tried_all"]


def test_a_hang_that_no_runtime_gets_past_is_reproduced_whole(project):
    arguments = ["--timeout", "0.5", "--skip", "releases", "--skip", "workarounds"]
    finished = diagnose(project, endless(project.folder), "onnxruntime", "1.21.0", *arguments)
    assert (finished.json["status"], exits(finished)) == ("timeout", [1])
    assert "no runtime gets the whole model right" in finished.json["not_reduced"]


@pytest.mark.parametrize(
    ("version", "device", "status"), [("1.21.0", "cpu", "pass"), ("1.19.0", "cuda", "unavailable")]
)
def test_a_cell_that_does_not_fail_gets_no_reproducer(project, version, device, status):
    finished = diagnose(project, PAD, "onnxruntime", version, "--device", device)
    assert (finished.code, finished.json["status"], finished.json["workarounds"]) == (1, status, [])
    assert not (project.folder / "out").exists()


def test_a_real_bug_whose_error_never_reaches_an_output_is_not_the_one_reported(project):
    """The faulty pool's border is cut away, and what the user sees is a NaN from further on."""
    nodes = [
        node("Pad", ["x", "pads"], ["padded"]),
        node("AveragePool", ["padded"], ["pooled"], kernel_shape=[3, 3], pads=[0] * 4),
        node("Slice", ["pooled", "one", "four", "axes"], ["inner"]),
        node("Mul", ["inner", "small"], ["spread"]),
        node("Add", ["spread", "large"], ["shifted"]),
        node("LayerNormalization", ["shifted", "gain"], ["y"]),
    ]
    constants = {"pads": [0, 0, 1, 1] * 2, "one": [1, 1], "four": [4, 4], "axes": [2, 3]}
    constants |= {"small": np.float32(4), "large": np.float32(4096), "gain": np.ones(3, "f4")}
    io = [declared("x", [1, 2, 5, 5])], [declared("y", [1, 2, 3, 3])]
    files = {"model": save(project.folder / "m.onnx", nodes, *io, constants, opset=17, ir_version=8)}
    finished = diagnose(project, files, "onnxruntime", "1.20.1", "--skip=releases", "--skip=workarounds")
    assert operators(finished) == ["LayerNormalization"]
