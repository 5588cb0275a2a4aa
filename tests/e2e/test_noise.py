"""Quantised models in real releases: healthy runs pass, and faults don't hide in the noise."""

import re
import subprocess

import numpy as np
import pytest
from graphs import declared, node, save
from numpy.random import default_rng

ORT = {"onnxruntime": {"versions": "1.21.0"}}
ZERO = {"zero": np.uint8(128)}


def quantised(source, target, scale, value, nodes, constants):
    """Add a quantiser and its inverse to the graph, and return what they make of `value`."""
    constants[f"{target}_scale"] = scale = np.float32(scale)
    nodes.append(node("QuantizeLinear", [source, f"{target}_scale", "zero"], [f"{target}_q"]))
    nodes.append(node("DequantizeLinear", [f"{target}_q", f"{target}_scale", "zero"], [target]))
    return (np.clip(np.rint(value / scale), -128, 127) * scale).astype("f4")


def with_files(project, name, model, inputs, y, **more):
    np.savez(project.folder / f"{name}-in.npz", **inputs)
    np.savez(project.folder / f"{name}-out.npz", y=y.astype("f4"))
    return {"model": model, "inputs": f"{name}-in.npz", "expected": f"{name}-out.npz", **more}


def test_shuffled_or_scaled_int8_logits_fail_by_every_method(project):
    x, nodes, constants = (
        default_rng(0).normal(0, 3.7, (2, 500)).astype("f4"),
        [],
        {**ZERO, "bias": np.float32(-85)},
    )
    value, source = x, "x"
    for layer in range(6):
        value = -quantised(source, f"d{layer}", 0.12, value, nodes, constants)
        nodes.append(node("Neg", [f"d{layer}"], [source := f"n{layer}"]))
    nodes.append(node("Add", [source, "bias"], ["y"]))
    model = save(
        project.folder / "m.onnx", nodes, [declared("x", x.shape)], [declared("y", x.shape)], constants
    )
    y = value - 85
    cases = {
        method: with_files(project, method, model, {"x": x}, y[:, ::-1], compare=method)
        for method in ("elementwise", "cosine", "top-k")
    }
    cases["scaled"] = with_files(project, "scaled", model, {"x": x}, value / 0.78 - 85)
    cases["right"] = with_files(project, "right", model, {"x": x}, y)
    project.matrix(cases, ORT)
    run = project.run()
    assert run.statuses("case") == {**dict.fromkeys(cases, "mismatch"), "right": "pass"}
    metrics = next(cell for cell in run.cells if cell["case"] == "right")["outputs"][0]["metrics"]
    assert metrics == pytest.approx({"relative_error": 0, "cosine": 1, "top1_agreement": 1}, abs=1e-5)


def test_a_dropped_quantiser_is_pinned_on_its_optimiser_and_the_script_agrees(project, ort_python):
    x, nodes, constants = default_rng(0).standard_normal((16, 64)).astype("f4"), [], dict(ZERO)
    value = quantised("x", "a", 0.031, x, nodes, constants)
    nodes.append(node("Neg", ["a"], ["b"]))
    value = quantised("b", "c", 0.0297, -value, nodes, constants)
    nodes.append(node("Sin", ["c"], ["d"]))
    value = quantised("d", "e", 0.0083, np.sin(value), nodes, constants)
    nodes.append(node("Sinh", ["e"], ["f"]))
    value = quantised("f", "g", 0.071, np.sinh(value), nodes, constants)
    value = quantised("g", "y", 0.0097, value, nodes, constants)
    model = save(
        project.folder / "m.onnx", nodes, [declared("x", x.shape)], [declared("y", x.shape)], constants
    )
    project.matrix({"m": with_files(project, "m", model, {"x": x}, value)}, ORT)
    assert re.search(r"\(int8\)  error 0\.0\d+, cosine 0\.999", project.command("run", "--no-timing").out)
    found = project.command(
        "diagnose",
        "matrix.yaml",
        "--version",
        "1.21.0",
        "--skip",
        "reduction",
        "--skip",
        "releases",
        "--out",
        "out",
    )
    assert "DoubleQDQPairsRemover" in found.out
    script = [ort_python, project.folder / "out" / "repro.py"]
    assert "LIMITS" in script[1].read_text()
    assert [subprocess.run([*script, *more]).returncode for more in ([], ["--workaround"])] == [1, 0]


def test_a_near_tie_may_tip_in_a_model_with_one_quantiser(project):
    x, nodes, constants = default_rng(0).standard_normal((16, 64)).astype("f4"), [], dict(ZERO)
    x[3, 5] = 10.5 / 32 + 1e-7
    y = quantised("x", "y", 1 / 32, x, nodes, constants)
    ends = [declared("x", x.shape)], [declared("y", x.shape)]
    model, tipped = save(project.folder / "m.onnx", nodes, *ends, constants), y.copy()
    tipped[3, 5] -= 1 / 32
    values = {"tipped": tipped, "truncated": np.floor(x * 32) / 32}
    project.matrix({name: with_files(project, name, model, {"x": x}, y) for name, y in values.items()}, ORT)
    assert project.run().statuses("case") == {"tipped": "pass", "truncated": "mismatch"}


def test_four_bit_weights_are_judged_against_their_own_or_the_unquantised_outputs(project):
    weights = default_rng(0).standard_normal((96, 8, 32))
    scales = (np.abs(weights).max(-1) / 7).astype("f4")
    steps = np.rint(weights / scales[..., None]).astype(int) + 8
    constants = {"q": (steps[..., ::2] | steps[..., 1::2] << 4).astype("u1"), "scales": scales.ravel()}
    x = default_rng(1).standard_normal((4, 256)).astype("f4")
    own, full = (x @ each.reshape(96, 256).T for each in ((steps - 8) * scales[..., None], weights))

    def model(level):
        sizes = {"K": 256, "N": 96, "bits": 4, "block_size": 32, "accuracy_level": level}
        product = node("MatMulNBits", ["x", "q", "scales"], ["y"], domain="com.microsoft", **sizes)
        ends = [declared("x", x.shape)], [declared("y", own.shape)]
        return save(project.folder / f"{level}.onnx", [product], *ends, constants, domains=["com.microsoft"])

    wanted = {
        "int8-compute": (4, own, "pass"),
        "unquantised": (0, full, "pass"),
        "unquantised-int8-compute": (4, full, "pass"),
        "perhaps-unquantised": (0, own + 1.3 * (full - own), "unjudged"),
        "scaled": (0, own * 1.1, "mismatch"),
        "unrelated": (0, full[:, ::-1], "mismatch"),
    }
    project.matrix(
        {
            name: with_files(project, name, model(level), {"x": x}, y)
            for name, (level, y, _) in wanted.items()
        },
        ORT,
    )
    run = project.run()
    assert run.statuses("case") == {name: status for name, (*_, status) in wanted.items()}
    details = {cell["case"]: cell["outputs"][0]["detail"] for cell in run.cells}
    assert re.search(r"before it was quantised: .* error of 0\.11", details["unquantised"])
    warned = {cell["case"] for cell in run.cells if cell["warnings"]}
    assert warned == {"unquantised", "unquantised-int8-compute"}
    assert details["perhaps-unquantised"].endswith("choose a `compare` method, or set a `tolerance`")


def test_positions_that_the_attention_mask_leaves_out_are_forgiven_or_named(project):
    x, mask = default_rng(0).standard_normal((2, 6, 32)).astype("f4"), np.int64([[1] * 6, [1, 1, 1, 0, 0, 0]])
    nodes = [node("Cast", ["x"], ["half"], to=10), node("Cast", ["half"], ["y"], to=1)]
    inputs = [declared("x", x.shape), declared("attention_mask", mask.shape, "int64")]
    model = save(project.folder / "m.onnx", nodes, inputs, [declared("y", x.shape)])
    feed, padded = {"x": x, "attention_mask": mask}, np.where(mask[..., None], x, -x)
    cases = {
        "default": with_files(project, "default", model, feed, padded, compare="cosine"),
        "given": with_files(
            project, "given", model, feed, padded, compare={"y": {"method": "cosine", "min": 0.9}}
        ),
        "kept": with_files(project, "kept", model, feed, np.where(mask[..., None], -x, x), compare="cosine"),
    }
    project.matrix(cases, ORT)
    run = project.run()
    assert run.statuses("case") == {"default": "pass", "given": "mismatch", "kept": "mismatch"}
    message = next(cell["message"] for cell in run.cells if cell["case"] == "given")
    assert message.endswith("only in the positions that the attention mask leaves out, [1, 3:6]")


def test_a_quote_in_a_scripts_name_stays_text_in_the_reproducer(project, ort_python):
    name = 'it\'s "odd".py'
    project.write(name, "def load(device, config):\n    return lambda inputs: {'y': inputs['x'] + 1 / 0}\n")
    np.savez(project.folder / "in.npz", x=np.ones(4, "f4"))
    np.savez(project.folder / "out.npz", y=np.ones(4, "f4"))
    project.matrix({"m": {"script": name, "inputs": "in.npz", "expected": "out.npz"}}, ORT)
    project.command("diagnose", "matrix.yaml", "--version", "1.21.0", "--skip", "releases", "--out", "out")
    done = subprocess.run([ort_python, project.folder / "out" / "repro.py", "--check"], capture_output=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (86, b"FAIL: the fault shows.")
