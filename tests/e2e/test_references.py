"""Models that a plain vote can't judge get a verdict, and a wrong model is not held against a release."""

import numpy as np
import onnx
from graphs import declared, node, save
from onnx import helper
from project import case

ORT = {"onnxruntime": {"versions": "1.21.0"}}
BOTH = {**ORT, "openvino": {"versions": "2026.5.0"}}
X, Y = [declared("x", [4, 8])], [declared("y", [4, 8])]


def noisy(folder, name, operator, **attributes):
    """Write a model that adds an operator's noise to its input."""
    reads = [] if "shape" in attributes else ["x"]
    nodes = [node(operator, reads, ["z"], **attributes), node("Add", ["x", "z"], ["y"])]
    return {"model": save(folder / f"{name}.onnx", nodes, X, Y, opset=17, ir_version=8)}


def test_healthy_random_operators_pass_wherever_they_are(project):
    folder = project.folder
    np.save(folder / "x.npy", np.zeros((4, 8), "f4"))
    np.save(folder / "one-draw.npy", np.random.default_rng(0).standard_normal((4, 8), "f4"))
    branch = helper.make_graph([node("RandomUniformLike", ["x"], ["u"])], "b", [], [declared("u", [4, 8])])
    choice = node("If", ["always"], ["y"], then_branch=branch, else_branch=branch)
    dropout = node("Dropout", ["x", "ratio", "training"], ["y"])
    sample = node("Multinomial", ["x"], ["y"], sample_size=3)
    call = onnx.load(
        save(
            folder / "call.onnx",
            [node("Noise", ["x"], ["y"], domain="mine")],
            X,
            Y,
            ir_version=8,
            domains=["mine"],
        )
    )
    body = [node("RandomNormalLike", ["a"], ["b"], scale=2.0)]
    call.functions.append(helper.make_function("mine", "Noise", ["a"], ["b"], body, call.opset_import[:1]))
    onnx.save(call, folder / "call.onnx")
    cases = {
        "expected": {**noisy(folder, "e", "RandomNormalLike"), "inputs": "x.npy", "expected": "one-draw.npy"},
        "seeded": noisy(folder, "seeded", "RandomNormal", shape=[4, 8], mean=3.0, scale=0.5, seed=1.0),
        "branch": {"model": save(folder / "if.onnx", [choice], X, Y, {"always": True})},
        "function": {"model": "call.onnx"},
        "dropout": {
            "model": save(folder / "d.onnx", [dropout], X, Y, {"ratio": np.float32(0.2), "training": True})
        },
        "old": {"model": save(folder / "m.onnx", [sample], X, [declared("y", [4, 3], "int32")], opset=9)},
    }
    project.matrix(cases, ORT)
    finished = project.run()
    assert finished.statuses("case") == dict.fromkeys(cases, "pass")
    assert "RandomNormalLike" in finished.json["cases"]["expected"]["notes"][-1]


def test_a_tolerance_holds_a_random_output_to_its_expected_values(project):
    model = noisy(project.folder, "m", "RandomUniformLike", low=0.0, high=0.01)
    np.save(project.folder / "x.npy", np.zeros((4, 8), "f4"))
    cases = {}
    for name, value in {"near": 0, "far": 50}.items():
        np.save(project.folder / f"{name}.npy", np.full((4, 8), value, "f4"))
        limits = {"rtol": 0, "atol": 0.1}
        cases[name] = {**model, "inputs": "x.npy", "expected": f"{name}.npy", "tolerance": limits}
    project.matrix(cases, ORT)
    assert project.run().statuses("case") == {"near": "pass", "far": "mismatch"}


def test_skewed_noise_is_a_mismatch_that_names_its_operator(project):
    cases = {"normal": case("random-normal-skewed", expected=False)}
    cases["uniform"] = noisy(project.folder, "uniform", "RandomUniformLike", low=-1.0, high=3.0)
    project.matrix(cases, BOTH)
    cells = project.run(timing=True).by("case", "framework")
    wrong = cells.pop(("normal", "openvino"))
    assert wrong["status"] == "mismatch" and "RandomNormalLike, whose noise has mean" in wrong["message"]
    assert all(cell["status"] == "pass" and cell["latency"] for cell in cells.values())


def test_an_operator_that_one_runtime_has_is_judged_among_its_releases(project):
    nodes = [
        node("Inverse", ["x"], ["i"], domain="com.microsoft"),
        node("BiasGelu", ["i", "b"], ["y"], domain="com.microsoft"),
    ]
    nodes.append(node("MurmurHash3", ["k"], ["h"], domain="com.microsoft"))
    inputs = [declared("x", [3, 3]), declared("k", [3], "int32")]
    outputs = [declared("y", [3, 3]), declared("h", [3], "uint32")]
    model = save(
        project.folder / "m.onnx", nodes, inputs, outputs, {"b": np.ones(3, "f4")}, domains=["com.microsoft"]
    )
    (cell,) = project.run(model, "--framework", "onnxruntime", "--version", "1.21.0").cells
    assert cell["status"] == "pass"
    assert "checked only against onnxruntime" in cell["reference"] and "no other runtime" in cell["reference"]
    found = project.command(
        "bisect",
        model,
        "--framework",
        "onnxruntime",
        "--good",
        "1.21.0",
        "--within",
        "1.21.0",
        "--format",
        "json",
    )
    assert found.json["reference"].startswith("onnxruntime 1.21.0, the release given as good")


def test_other_inputs_are_tried_when_the_default_ones_are_refused(project):
    folder = project.folder
    # The rate picks a row of a table, and the state's free axis is the batch.
    speech = [
        node("Sub", ["sr", "rate"], ["row"]),
        node("Gather", ["w", "row"], ["weights"]),
        node("MatMul", ["audio", "weights"], ["features"]),
        node("Concat", ["state", "features"], ["y"], axis=1),
    ]
    inputs = [declared("audio", [None, None]), declared("state", [1, None]), declared("sr", [], "int64")]
    constants = {"rate": np.int64(16000), "w": np.ones((1, 512, 2), "f4")}
    lines = [node("Squeeze", ["pooled", "axis"], ["y"])]
    lines.insert(0, node("MaxPool", ["x"], ["pooled"], kernel_shape=[48, 1], strides=[48, 1]))
    logarithm = [node("Log", ["x"], ["l"]), node("ReduceSum", ["l"], ["y"])]
    anything = [declared("y", None)]
    cases = {
        "speech": save(folder / "s.onnx", speech, inputs, anything, constants),
        "text": save(
            folder / "t.onnx", lines, [declared("x", ["n", 3, "h", "w"])], anything, {"axis": np.int64([2])}
        ),
        "positive": save(folder / "p.onnx", logarithm, X, anything),
    }
    project.matrix(cases, ORT)
    finished = project.run()
    assert finished.statuses("case") == dict.fromkeys(cases, "pass")
    used = {
        name: info["notes"][-1].partition("these were used: ")[2]
        for name, info in finished.json["cases"].items()
    }
    assert used == {
        "speech": "audio of shape [1, 512], state of shape [1, 1], sr = 16000",
        "text": "x of shape [1, 3, 48, 320]",
        "positive": "x from 0.1 to 1",
    }


def test_an_outvoted_runtime_is_named(project):
    nodes = [node("Cos", ["x"], ["c"]), node("Floor", ["c"], ["y"])]
    x, c, y = (declared(name, [6], "float16") for name in "xcy")
    np.save(project.folder / "x.npy", np.array([0.004, 0.01, 0.015, 0.5, 1, 2], "f2"))
    project.matrix(
        {"m": {"model": save(project.folder / "m.onnx", nodes, [x], [c, y]), "inputs": "x.npy"}}, ORT
    )
    (cell,) = project.run().cells
    assert f"ONNX's evaluator {onnx.__version__} disagrees on y" in cell["reference"]


def test_a_model_that_every_runtime_gets_wrong_is_not_reported_to_a_framework(project):
    model = save(
        project.folder / "m.onnx", [node("Mul", ["x", "gain"], ["y"])], X, Y, {"gain": np.float32(3)}
    )
    np.save(project.folder / "x.npy", x := np.arange(32, dtype="f4").reshape(4, 8))
    np.save(project.folder / "y.npy", 2 * x)
    cases = {
        "export": {"model": model, "inputs": "x.npy", "expected": "y.npy"},
        "bug": case("pad-avgpool-fusion"),
    }
    project.matrix(cases, {"onnxruntime": {"versions": "1.19.2"}})
    cells = project.run().by("case")
    assert [cell["status"] for cell in cells.values()] == ["mismatch", "mismatch"]
    words = "the model or the expected values are the likely fault"
    assert cells["export"]["doubt"].startswith(words) and cells["bug"]["doubt"] is None
    searched = project.command("bisect", "--only", "case=export", "--within", "1.19.2")
    diagnosed = project.command("diagnose", "--only", "case=export")
    assert words in searched.words.lower() and words in diagnosed.words.lower()
    assert diagnosed.code == 1 and not (project.folder / "reproducer").exists()
