"""The one real run that the tests of merging share."""

from pathlib import Path

import pytest
from other_machines import BROKEN, Machines
from project import Project, case


@pytest.fixture(scope="session")
def real_run(tmp_path_factory):
    """1.18.1 is right, and 1.19.0 is wrong unless unoptimised. There is no GPU."""
    project = Project(tmp_path_factory.mktemp("real-run"))
    configs = {"default": {}, "plain": {"graph_optimization_level": "ORT_DISABLE_ALL"}}
    block = {"versions": ["1.18.1", "1.19.0"], "devices": ["cpu", "cuda"], "configs": configs}
    project.matrix({"m": case("pad-avgpool-fusion")}, {"onnxruntime": block})
    finished = project.run()
    assert finished.statuses("id")[BROKEN] == "mismatch"
    return Path(finished.json["run"])


@pytest.fixture
def lab(real_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Machines(real_run, tmp_path, capsys)
