"""Runs that earlier releases stored. Add to tests/stored_runs, and never change what is there."""

import json
import shutil

import pytest
from project import ROOT

from harness.cli import main

STORED = sorted((ROOT / "tests" / "stored_runs").iterdir())


def holds(found, stored):
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_run_opens_whole(folder, tmp_path, capsys):
    run = str(shutil.copytree(folder, tmp_path / "run"))

    def printed(*arguments):
        assert main([*arguments, "--results", str(tmp_path / "results")]) == 0
        return capsys.readouterr().out

    found, header = (
        json.loads(printed("report", run, "--format", "json")),
        json.loads((folder / "run.json").read_bytes()),
    )
    stored = {
        cell["id"]: cell
        for cell in (json.loads(each.read_bytes()) for each in folder.glob("cells/*/cell.json"))
    }
    cells = [stored[identity] for identity in header.pop("planned")]
    assert len(cells) == 3 and holds(found, {**header, "cells": cells})
    for name in ("table", "markdown", "csv", "html", "junit"):
        assert "mismatch" in printed("report", run, "--format", name)
    assert "mismatch" in printed("merge", run)
    assert json.loads(printed("diff", run, run, "--format", "json"))["changes"] == []
