"""A model and nothing else, from the checkout and from real installs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from graphs import unary
from project import ROOT, case
from uv import find_uv_bin

OWN_PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def source(tmp_path):
    """The working tree, as a git repository of its own."""
    folder = tmp_path / "source"
    for name in ("harness", "infermatrix"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
        subprocess.run([*git, *step], check=True)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout(project, source, route):
    requirement = f"git+{source.as_uri()}"
    if route == "wheel":
        subprocess.run(
            [find_uv_bin(), "build", "--quiet", "--wheel", "--python", sys.executable, source], check=True
        )
        requirement = str(next(source.glob("dist/*.whl")))
    command = Path(project.install(OWN_PYTHON, requirement)).with_name("infermatrix")
    shutil.rmtree(source)
    unary(project.folder / "model.onnx", shape=["batch", 8])
    finished = subprocess.run(
        [command, "run", "model.onnx"], cwd=project.folder, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    assert "model on onnxruntime" in finished.stdout and "model on openvino" in finished.stdout
    assert "6 cells: 6 pass." in finished.stdout

    shutil.copy(case("pad-avgpool-fusion")["model"], project.folder)
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "python-api.md").read_text())[1]
    python = command.with_name("python")
    finished = subprocess.run([python, "-c", example], cwd=project.folder, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    lines = finished.stdout.splitlines()
    assert lines[0] == "False pass 1.18.1" and lines[-2:] == ["1.19.0 mismatch", "1.21.0 pass"]


def test_a_bare_model_takes_its_matrix_from_the_options(project):
    given = case("pad-avgpool-fusion")
    files = [given["model"], "--inputs", given["inputs"], "--expected", given["expected"]]
    options = ["--framework", "onnxruntime", "--version", ">=1.18.1,<1.19.1", "--device", "CPU"]
    assert project.run(*files, *options).statuses("version") == {"1.18.1": "pass", "1.19.0": "mismatch"}
    assert project.run(*files, *options, "--config", "disabled_optimizers=[Pad_Fusion]").code == 0
    assert "--framework onnxruntime" in project.run(*files, "--version", "1.19").err


def test_init_writes_a_matrix_that_runs_and_never_overwrites(project):
    unary(project.folder / "a model: v1.onnx", shape=["batch", 8])
    command = ["init", "a model: v1.onnx", "--out", "ci/matrix.yaml", "--framework", "onnxruntime"]
    assert project.command(*command, "--version", "1.20", "--shape", "batch=3").code == 0
    assert "properties" in json.loads((project.folder / "ci" / "matrix.schema.json").read_bytes())
    (cell,) = project.run("ci/matrix.yaml").cells
    assert (cell["status"], cell["version"], cell["outputs"][0]["shape"]) == ("pass", "1.20.1", [3, 8])
    assert project.command(*command).code == 2


def test_a_dry_run_lists_the_cells_and_builds_nothing(project):
    cache = project.own_cache()
    finished = project.run(ROOT / "matrix.yaml", "--dry-run")
    assert (finished.code, finished.json["run"]) == (0, None)
    assert {cell["framework"] for cell in finished.cells} == {"onnxruntime", "openvino", "opencv", "paddle"}
    assert {cell["device"] for cell in finished.cells} == {"cpu", "cuda", "gpu", "opencl"}
    assert not (cache / "envs").exists()
    assert not (project.folder / "results").exists()
