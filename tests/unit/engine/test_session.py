"""`run`, `bisect` and `nightly` all check their cells in Session, on a toy framework here."""

import json
import logging
from pathlib import Path

import pytest

import infermatrix
from harness.cli import main
from harness.engine import session


@pytest.fixture
def cells_run(caplog):
    """Return a function that lists the versions that were run since it was last called."""
    caplog.set_level(logging.INFO, "infermatrix")

    def since_last_call():
        found = sorted(each.split("/")[2] for each in caplog.messages if each.startswith("ran "))
        caplog.clear()
        return found

    return since_last_call


def test_a_search_and_a_resumed_run_reuse_a_runs_cells_until_the_model_changes(toy, cells_run):
    toy.matrix(["1.0", "1.4"])
    first = infermatrix.run(timing=False)
    assert cells_run() == ["1.0", "1.4"]
    assert list(infermatrix.run(timing=False, resume=True).cells) == list(first.cells)
    assert infermatrix.bisect(within=["1.0", "1.4"]).probed == {"1.0": "pass", "1.4": "pass"}
    assert cells_run() == []
    toy.model(scale=5)
    infermatrix.run(timing=False, resume=True, only="version=1.4")
    assert cells_run() == ["1.4"]


def test_a_known_failure_is_excused_in_a_run_and_still_found_by_a_search(toy):
    toy.matrix("1.3", known=[{"version": "1.3"}])
    run = infermatrix.run(timing=False)
    assert run.ok and (run.cells[0].status, run.cells[0].known) == ("mismatch", True)
    found = infermatrix.bisect(good="1.4", bad="1.3")
    assert [(each.before, each.after) for each in found.transitions] == [("1.3", "1.4")]
    assert not any(cell.known for cell in infermatrix.load_run(found.run).cells)


def test_a_night_bisects_the_release_that_broke(toy, capsys):
    toy.matrix("1.1")
    assert main(["nightly", "--no-timing"]) == 0
    toy.matrix("1.3")
    capsys.readouterr()
    assert main(["nightly", "--no-timing", "--format", "json"]) == 1
    (change,) = json.loads(capsys.readouterr().out)["changes"]
    assert [(each["before"], each["after"]) for each in change["transitions"]] == [("1.1", "1.2")]


def test_a_cell_that_ran_is_timed_and_one_that_did_not_is_not(toy):
    model = toy.model(on_load="assert __version__ != '1.3'")
    failed, passed = infermatrix.run(model, version=["1.3", "1.4"], time_budget=0.01).cells
    assert (failed.status, failed.latency) == ("error", None)
    assert passed.status == "pass" and len(passed.latency.rounds_ms) == 1


def test_a_fault_of_our_own_is_blamed_on_no_release(toy, monkeypatch):
    monkeypatch.setattr(session, "run_and_judge", lambda *arguments: 1 / 0)
    run = infermatrix.run(toy.model(), version="1.4", timing=False)
    assert run.cells[0].status == "unavailable" and not run.ok
    assert "ZeroDivisionError" in Path(run.run, run.cells[0].folder, "log.txt").read_text()
