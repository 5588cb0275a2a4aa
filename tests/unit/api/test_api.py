"""The Python API, on a toy framework."""

import inspect
import json
import logging
import pickle
from pathlib import Path

import numpy as np
import pytest

import infermatrix
from harness.api.arguments import as_config, as_shapes
from harness.api.sources import Source, model_options
from harness.cli import command, main
from harness.store.reader import read_header


def test_a_run_has_the_attributes_of_its_json_and_prints_nothing(toy, capfd, caplog):
    caplog.set_level(logging.INFO, "infermatrix")
    run = infermatrix.run(Path(toy.model()), framework="toy", version=["1.2", "1.4"], timing=False)
    assert [(cell.version, cell.status) for cell in run.cells] == [("1.2", "mismatch"), ("1.4", "pass")]
    assert isinstance(run.cells, tuple) and not run.ok and capfd.readouterr() == ("", "")
    assert any("ran model/toy/1.2/cpu/default" in message for message in caplog.messages)
    assert run.to_dataframe().set_index("version").status.to_dict() == {"1.2": "mismatch", "1.4": "pass"}

    assert main(["report", "--format", "json"]) == 1
    printed = json.loads(capfd.readouterr().out)
    assert [key for key in printed if not hasattr(run, key)] == []
    assert (printed["run"], printed["schema"]) == (run.run, run.schema)

    assert main(["export", "--out", "run.tar.gz"]) == 0
    for stored in (None, run.run, Path(run.run).name, Path("run.tar.gz")):
        assert list(infermatrix.load_run(stored).cells) == list(run.cells)


def test_diff_takes_runs_and_finds_a_break(toy):
    old, new = (
        infermatrix.run(toy.model(), version="1.2", config={"fast_path": is_on}, timing=False)
        for is_on in (False, True)
    )
    assert old.ok and old.cells[0].settings == {"fast_path": False}
    found = infermatrix.diff(old, new)
    assert [(each.kind, each.now) for each in found.regressions] == [("broke", "mismatch")]
    assert found.schema == 1 and infermatrix.diff() == found


def test_bisect_finds_both_edges_and_diagnose_the_workaround(toy):
    found = infermatrix.bisect(toy.model(), bad="1.2", within=">=1.1")
    assert [(each.after, each.now) for each in found.transitions] == [("1.2", "mismatch"), ("1.4", "pass")]
    diagnosis = infermatrix.diagnose("model.toy", version="1.2", skip="releases", out=Path("out"))
    assert diagnosis.answered and diagnosis.workarounds == [{"fast_path": False}]
    assert diagnosis.cures[0].cost.baseline == "without it" and Path("out/repro.py").is_file()
    assert (found.schema, diagnosis.schema) == (1, 1)


def test_a_dry_run_takes_mappings_and_stores_nothing(toy):
    toy.matrix("all")
    planned = infermatrix.run(only={"version": ["1.0", "1.3"]}, dry_run=True)
    assert [cell.version for cell in planned.cells] == ["1.0", "1.3"] and not Path("results").exists()
    config = {"threads": 2, "fast_path": False, "env": {"A": 1, "B": "x, y: z"}}
    (cell,) = infermatrix.run("model.toy", version="1.0", config=config, dry_run=True).cells
    assert cell.settings == {"threads": 2, "fast_path": False, "env": {"A": "1", "B": "x, y: z"}}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"version": 1.20}, "version can't be 1.2"),
        ({"version": "7"}, "toyrt has no release 7"),
        ({"no_timing": True}, "Did you mean 'timing'?"),
        ({"version": []}, "empty list"),
        ({"only": {"version": []}}, "is empty"),
        ({"inputs": {"x": np.ones(1000)}}, "numpy.savez"),
        ({"rtol": float("nan")}, "finite"),
        ({"jobs": 0}, "jobs can't be 0"),
        ({"isolation": "chroot"}, "'venv' or 'docker'"),
        ({"only": {"version": 1.0}}, "Write it as a string"),
        ({"inputs": "missing.npz"}, "does not exist"),
        ({"tls_key": "key.pem"}, "--scheduler"),
    ],
)
def test_bad_input_raises_bad_input_and_leaves_no_run(toy, keywords, words):
    with pytest.raises(infermatrix.BadInput) as raised:
        infermatrix.run(toy.model(), **keywords)
    assert words in str(raised.value) and not list(Path().glob("results/*"))
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_shapes_and_configs_take_arrays_and_sets():
    assert as_shapes({"x": np.array([1, 3]), "batch": np.int64(2)}) == ["x=1,3", "batch=2"]
    assert as_config({"passes": {"A"}, "threads": np.int64(2)}) == ['passes=["A"]', "threads=2"]


@pytest.mark.parametrize("name", ["run", "bisect", "diagnose", "diff"])
def test_every_option_of_a_command_is_a_keyword(name):
    options = {each.name for each in command.commands[name].params} - {"output_format", "verbose", "runs"}
    keywords = inspect.signature(getattr(infermatrix, name)).parameters
    assert {each.replace("no_timing", "timing") for each in options} <= keywords.keys()


def test_every_public_name_exists():
    assert all(getattr(infermatrix, name) for name in infermatrix.__all__)
    assert not hasattr(infermatrix, "nightly")


def test_a_stored_runs_arguments_open_the_same_source_again(toy):
    np.save("x.npy", np.ones((2, 4), np.float32))
    keywords = {
        "inputs": "x.npy",
        "expected": None,
        "shape": None,
        "seed": 3,
        "rtol": 0.5,
        "atol": None,
        "framework": "toy",
    }
    keywords |= {"version": ["1.0", "1.1"], "config": {"fast_path": False}}
    run = infermatrix.run(toy.model(), timeout=20, timing=False, only="version=1.1", **keywords)
    source = Source("model.toy", model_options(**keywords), timeout=20.0)
    again = Source.of_run(read_header(Path(run.run)))
    assert (again.arguments, again.plan().cells) == (run.arguments, source.plan().cells)
    assert again.plan().cases["model"].timeout_s == 20
