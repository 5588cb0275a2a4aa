"""Merging a run of real releases with an exported copy from another machine."""

from pathlib import Path

import pytest
from other_machines import BROKEN, in_environment
from project import Project, case

from harness.domain.machines import machine_key
from harness.domain.results import HostInfo
from harness.store.reader import latest_run_of, read_header, safe_name

pytest_plugins = ["machine_fixtures"]


@pytest.fixture(scope="module")
def base_run(tmp_path_factory):
    """Run two real releases. 1.18.1 passes, and 1.19.0 is wrong unless it is unoptimised. There is no GPU."""
    project = Project(tmp_path_factory.mktemp("real-run"))
    configs = {"default": {}, "plain": {"graph_optimization_level": "ORT_DISABLE_ALL"}}
    block = {"versions": ["1.18.1", "1.19.0"], "devices": ["cpu", "cuda"], "configs": configs}
    project.matrix({"m": case("pad-avgpool-fusion")}, {"onnxruntime": block})
    finished = project.run()
    assert finished.statuses("id")[BROKEN] == "mismatch"
    return Path(finished.json["run"])


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "cell.json"}


def test_two_machines_make_one_run_that_keeps_its_evidence_and_reopens(machines):
    other = machines.copy("gpu-box", gpu="Tesla P40", change=in_environment(image_digest="sha256:abc"))
    merged = machines.merge(machines.base_run, machines.export(other))
    run, key = merged.json, machine_key(read_header(other).host)
    assert (merged.code, run["schema"], len(merged.cells)) == (1, 1, 16)
    assert run["merged_from"] == sorted([machines.base_run.name, other.name])
    assert all(machine_key(HostInfo(**host)) == name for name, host in run["machines"].items())
    cell = merged.by("id")[f"m/onnxruntime/1.19.0/cuda/default@{key}"]
    assert (cell["host"], cell["machine"], cell["hardware"]) == ("gpu-box", key, "Tesla P40")
    assert (cell["driver"], cell["environment"]["image_digest"]) == ("535", "sha256:abc")
    evidence = files_in(machines.base_run / "cells" / safe_name(BROKEN))
    assert {"output-0.npy", *cell["outputs"][0]["pictures"]} <= set(evidence)
    assert files_in(merged.folder_of(cell)) == evidence
    assert machines.command("report", "--format", "json").json == run
    assert latest_run_of(read_header(other).source, Path("results"), pytest.fail) is None
