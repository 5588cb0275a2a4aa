"""PyTorch modules and exported programs, in PyTorch itself and through OpenVINO's converter."""

import pytest
import yaml
from project import ROOT

# One release for every test, since each is large.
VERSION = "2.13.0"
TORCH = f"torch=={VERSION}"
REPORTS = ROOT / "examples" / "reports"
NETS = """
import os, torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)

    def forward(self, image, bias):
        features = self.conv(image) + bias
        return {"features": features, "pooled": {"mean": features.mean((2, 3))}}

class Summed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = torch.randn(96, 4), torch.randn(96)

    def forward(self, x):
        x = torch.flip(x + torch.tanh(x), [-1])
        return (x * self.weight).sum(-1) + self.bias

def unseeded():
    torch.manual_seed(int.from_bytes(os.urandom(4), "big"))
    return Net()

def half():
    return Net().bfloat16()

def broken():
    return torch.nn.Linear(5, 5)
"""
SHAPES = {"bias": [1], "image": [1, 3, 8, 8]}


def module(name, shapes=SHAPES):
    return {"module": f"nets.py:{name}", "shapes": shapes, "requirements": TORCH}


@pytest.fixture
def nets(project):
    project.write("nets.py", NETS)
    return project


def test_a_module_is_judged_against_eager_pytorch_and_its_own_faults_blame_no_release(nets):
    cases = {"net": module("Net"), "unseeded": module("unseeded"), "broken": module("broken", {"x": [1, 3]})}
    cases["half"] = module("half")
    configs = {"default": {"threads": 1, "mkldnn": "off", "tf32": "off"}}
    nets.matrix(
        cases, {"torch": {"versions": VERSION, "configs": configs}, "openvino": {"versions": "2024.0.0"}}
    )
    cells = nets.run().by("case", "framework")
    net = cells["net", "openvino"]
    assert (net["status"], cells["net", "torch"]["status"]) == ("pass", "pass")
    assert [output["name"] for output in net["outputs"]] == ["features", "pooled.mean"]
    assert net["reference"].startswith(f"eager PyTorch {VERSION}")
    assert (cells["half", "torch"]["status"], cells["broken", "torch"]["status"]) == ("pass", "unjudged")
    assert [flag["state"] for flag in cells["net", "torch"]["flags"]] == ["applied", "applied", "ignored"]
    assert (cells["unseeded", "openvino"]["status"], cells["broken", "openvino"]["status"]) == (
        "unjudged",
        "unavailable",
    )


def test_an_exported_program_runs_and_each_framework_takes_the_format_that_it_reads(nets):
    nets.write(
        "export.py",
        """
        import torch
        from nets import Net
        def load(device, config):
            net, example = Net().eval(), (torch.ones(1, 3, 8, 8), torch.ones(1))
            torch.export.save(torch.export.export(net, example), "net.pt2")
            names = ["picture", "offset"]
            torch.onnx.export(net, example, "net.onnx", input_names=names, opset_version=17, dynamo=False)
            return lambda inputs: 1.0
        """,
    )
    exporting = {"script": "export.py", "requirements": [TORCH, "torch", "onnx"], "expected": {"output_0": 1}}
    nets.matrix({"export": exporting}, {"openvino": {"versions": "2026.5.1"}})
    assert nets.run().cells[0]["status"] == "pass"
    blocks = {"torch": {"versions": VERSION}, "onnxruntime": {"versions": "1.21.0"}, "paddle": {}}
    blocks["openvino"] = {"versions": "2026.5.1"}
    nets.matrix({"net": {"model": ["net.onnx", "net.pt2"], "requirements": TORCH}}, blocks)
    cells = nets.run().by("framework")
    assert {name: (cell["status"], cell["model_format"]) for name, cell in cells.items()} == {
        "torch": ("pass", "program"),
        "openvino": ("pass", "program"),
        "onnxruntime": ("pass", "onnx"),
        "paddle": ("unsupported", None),
    }


def test_a_module_that_openvino_gets_wrong_is_exported_and_reduced(nets):
    nets.matrix({"net": module("Summed", {"x": [1, 96, 4]})}, {"openvino": {"versions": "2024.0.0"}})
    found = nets.command("diagnose", "--skip", "releases", "--skip", "workarounds", "--format", "json").json
    assert found["reduced"]["operators"] == ["ReduceSum", "Add"]
    whole = nets.command(
        "diagnose", "--skip=releases", "--skip=workarounds", "--skip=reduction", "--format=json"
    ).json
    assert (found["answered"], whole["answered"]) == (True, True)
    assert (nets.folder / "reproducer/code/nets.py").exists() and not (
        nets.folder / "reproducer/model.onnx"
    ).exists()


def test_report_e_runs_at_its_full_size(project):
    matrix = yaml.load((REPORTS / "e-torch-reshape.yaml").read_text(), yaml.BaseLoader)
    peaks = {**matrix["cases"]["peaks"], "module": f"{REPORTS}/peaks.py:Peaks", "requirements": TORCH}
    project.matrix({"peaks": peaks}, matrix["frameworks"])
    finished = project.run()
    assert finished.statuses("device") == {"cpu": "pass", "gpu.0": "unavailable"}
    assert [(each["name"], each["shape"]) for each in finished.cells[0]["outputs"]] == [
        ("a", [1, 4096]),
        ("b", [4096]),
    ]
