"""Script cases: the user's own pipeline, with the isolation, judging and searching of any other case."""

import numpy as np
import pytest
from engines import BASE
from PIL import Image
from project import CASES, ROOT, case

PHOTO = ROOT / "examples" / "astronaut.jpg"
DETECTOR = """
import numpy as np
def load(device, config):
    def detect(inputs):
        brightness = inputs["photo"][0, :, 100, 100:400:100].mean(0)
        scores, labels = 0.5 + brightness / 2, np.array([1, 2, 3])
        if config.get("winograd"):
            scores, labels = np.full(3, 0.0542, "f4"), labels * 0
        boxes = np.array([[20, 15, 360, 500], [280, 340, 505, 510], [355, 0, 470, 290]], "f4")
        return {"labels": labels[None], "boxes": boxes[None], "scores": scores[None]}
    return detect
"""
POOLING = """
import onnxruntime
from options import options_for
def load(device, config):
    session = onnxruntime.InferenceSession("model.onnx", options_for(config), ["CPUExecutionProvider"])
    return lambda inputs: {"pooled": session.run(None, inputs)[0]}
"""
OPTIONS = """
import onnxruntime as ort
def options_for(config):
    options = ort.SessionOptions()
    level = config.get("graph_optimization_level", "ORT_ENABLE_ALL")
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    return options
"""


@pytest.fixture
def pooling(project):
    project.write("code/pipeline.py", POOLING)
    project.write("code/options.py", OPTIONS)
    (project.folder / "code/model.onnx").write_bytes((CASES / "pad-avgpool-fusion/model.onnx").read_bytes())
    return {
        "script": "code/pipeline.py",
        "files": "code/model.onnx",
        "inputs": case("pad-avgpool-fusion")["inputs"],
    }


def test_one_score_for_every_image_is_constant_and_ignores_its_input_with_a_picture(project):
    project.write("detector.py", DETECTOR)
    inputs = {"photo": {"image": str(PHOTO), "layout": "NCHW", "scale": "1/255"}}
    compare = {"boxes": {"method": "detections", "scores": "scores", "labels": "labels"}}
    configs = {"default": {}, "faulty": {"winograd": "on"}}
    cases = {"each": {"script": "detector.py:load", "inputs": inputs}}
    cases["matched"] = {**cases["each"], "compare": compare}
    project.matrix(cases, {"onnxruntime": {"versions": "1.21.0", "configs": configs}})
    finished = project.run(timing=True)
    cells = finished.by("case", "config")
    for name in cases:
        assert (
            cells[name, "default"]["status"] == "pass" and cells[name, "default"]["latency"]["median_ms"] > 0
        )
        scores = cells[name, "faulty"]["outputs"][2]
        assert (scores["status"], scores["symptoms"]) == ("mismatch", ["constant", "ignores-input"])
    assert "runs code" in finished.err and not (project.folder / "__pycache__").exists()
    faulty = cells["matched", "faulty"]
    picture = np.asarray(Image.open(finished.folder_of(faulty) / faulty["outputs"][1]["pictures"][0]), int)
    reference, result = picture[32:672, 12:652], picture[32:672, 664:1304]
    assert result.std() > 30, "the photograph"
    assert 0 < (reference != result).any(-1).mean() < 0.1, "boxes on one side only"


def test_keypoints_that_moved_are_drawn_on_the_photograph(project):
    project.write(
        "pose.py", "def load(device, config): return lambda inputs: {'points': [[200.0, 100], [300, 400]]}"
    )
    inputs = {"photo": {"image": str(PHOTO), "layout": "HWC"}}
    pose = {"script": "pose.py", "inputs": inputs, "expected": {"points": [[200, 100], [100, 400]]}}
    project.matrix({"pose": {**pose, "compare": "keypoints"}}, {"onnxruntime": {"versions": "1.21.0"}})
    finished = project.run()
    (cell,) = finished.cells
    picture = np.asarray(Image.open(finished.folder_of(cell) / cell["outputs"][0]["pictures"][0]))
    # Each panel is the 512-pixel photograph at 640, and the second keypoint is blue.
    assert [picture[32 + 500, left + x].tolist() for left, x in ((12, 125), (664, 375))] == [
        [0, 208, 255]
    ] * 2


def test_an_output_of_zeros_is_named_beside_one_that_is_right(project):
    project.write(
        "peaks.py",
        """
        def load(device, config):
            return lambda inputs: (inputs["x"].max(2), inputs["x"].max(1) * config.get("gain", 1))
        """,
    )
    peaks = {"script": "peaks.py", "outputs": ["a", "b"], "shapes": {"x": [1, 64, 64]}}
    project.matrix(
        {"e": peaks}, {"onnxruntime": {"versions": "1.21.0", "configs": {"default": {}, "gpu": {"gain": 0}}}}
    )
    (cell,) = project.run("--only", "config=gpu").cells
    a, b = cell["outputs"]
    assert (a["name"], a["status"], b["name"], b["symptoms"][0]) == ("a", "pass", "b", "all-zeros")


def test_a_paddle_pipeline_runs_on_two_releases(project):
    finished = project.run(ROOT / "examples" / "paddle-pipeline.yaml", "--only", "device=cpu")
    assert finished.code == 0
    assert finished.statuses("version", "config") == {
        ("3.2.2", "default"): "pass",
        ("3.3.1", "default"): "error",
        ("3.2.2", "no-onednn"): "pass",
        ("3.3.1", "no-onednn"): "pass",
    }


def test_a_script_is_bisected_against_the_good_release_and_diagnosed(project, pooling):
    project.matrix({"p": pooling}, {"onnxruntime": {"versions": "1.21.0"}})
    found = project.command("bisect", "--good", "1.18.1", "--bad", "1.20.1", "--format", "json").json
    assert [each["after"] for each in found["transitions"]] == ["1.19.0"] and "1.18.1" in found["reference"]
    found = project.command("diagnose", "--version", "1.19.0", "--within", "1.21.0", "--format", "json").json
    assert found["workarounds"] == [{"graph_optimization_level": "ORT_DISABLE_ALL"}]
    assert [check["exit_status"] for check in found["script_checks"]] == [1, 0, 0]
    assert (project.folder / "reproducer/code/options.py").exists()


def test_a_script_runs_in_a_container_with_its_modules_and_only_its_files(contained, pooling):
    cases = {"listed": pooling, "forgotten": {**pooling, "files": []}}
    contained.matrix(cases, {"onnxruntime": {"versions": ["1.19.0", "1.21.0"]}}, isolation="docker")
    cells = contained.run().by("case", "version")
    assert [cells["listed", version]["status"] for version in ("1.19.0", "1.21.0")] == ["mismatch", "pass"]
    assert cells["forgotten", "1.21.0"]["status"] != "pass"


def test_requirements_are_added_to_someone_elses_image(contained):
    install = (
        "python3 -m venv /opt/venv && /opt/venv/bin/pip install -q --no-deps onnxruntime==1.21.0 numpy==2.2.6"
    )
    contained.write("image/Dockerfile", f"FROM {BASE}\nRUN {install}\nUSER 1000")
    contained.write(
        "s.py", "import os, six\ndef load(device, config):\n    return lambda _: {'uid': os.getuid()}"
    )
    script = {"script": "s.py", "expected": {"uid": 1000}}
    cases = {"with": {**script, "requirements": "six"}, "without": script}
    contained.matrix(cases, {"onnxruntime": {"dockerfile": "image", "versions": "1.21.0"}})
    cells = contained.run().by("case")
    assert (cells["with"]["status"], cells["without"]["status"]) == ("pass", "unavailable")
    assert "requirements" in cells["without"]["message"]


def test_a_device_that_a_script_cannot_be_shown_to_use_is_said_to_be_unproved(project):
    project.write("s.py", "def load(device, config):\n    return lambda inputs: {'device': 1.0}")
    project.matrix({"s": {"script": "s.py"}}, {"openvino": {"versions": "2024.5.0", "devices": "auto"}})
    finished = project.command("run", "--no-timing")
    assert "unproved" in finished.out and "the device could not be proved" in finished.words


def test_a_script_that_never_opens_the_gpu_has_fallen_back(project):
    project.write("bin/nvidia-smi", "#!/bin/sh\necho 'Card, 580.1, 9.0'").chmod(0o755)
    project.write("s.py", "def load(device, config):\n    return lambda inputs: {'y': 1.0}")
    block = {"versions": "1.21.0", "package": "onnxruntime", "devices": "cuda"}
    project.matrix({"s": {"script": "s.py"}}, {"onnxruntime": block})
    project.variables |= {"PATH": f"{project.folder}/bin:/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": "0"}
    assert project.run().cells[0]["status"] == "fallback"


def test_a_mistake_in_a_script_or_its_names_blames_no_release(project):
    bodies = {
        "typo": "lambda inputs: {'y': undefined}",
        "exits": "lambda inputs: __import__('sys').exit('no licence')",
        "input": "lambda inputs: {'y': inputs['other']}",
        "output": "lambda inputs: {'z': 1.0}",
        "lone": "lambda inputs: {'z': 1.0}",
    }
    project.write(
        "s.py", "".join(f"def {name}(device, config): return {body}\n" for name, body in bodies.items())
    )
    np.save(project.folder / "one.npy", 1.0)
    cases = {name: {"script": f"s.py:{name}", "expected": {"y": 1}} for name in bodies}
    cases["lone"]["expected"] = "one.npy"
    project.matrix(cases, {"onnxruntime": {"versions": "1.21.0"}})
    finished = project.run()
    assert list(finished.statuses("case").values()) == ["unavailable"] * 3 + ["unjudged", "pass"]
    assert "no licence" in finished.by("case")["exits"]["message"]


def test_resume_sees_a_change_in_a_helper_and_in_the_order_of_inputs(project):
    project.write(
        "s.py", "from parts.gain import GAIN\ndef load(d, c): return lambda x: GAIN * next(iter(x.values()))"
    )

    def status(gain, **inputs):
        project.write("parts/gain.py", f"GAIN = {gain}")
        script = {"script": "s.py", "inputs": inputs, "expected": {"output_0": 1}}
        project.matrix({"s": script}, {"onnxruntime": {"versions": "1.21.0"}})
        return project.run("--resume").cells[0]["status"]

    statuses = [status(1, a=1, b=2), status(1, b=2, a=1), status(1, a=1, b=2), status(0, a=1, b=2)]
    assert statuses == ["pass", "mismatch"] * 2
