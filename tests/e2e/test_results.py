"""What a real run stores, and how it is read back and resumed."""

import csv
import hashlib
import io
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from project import case, smoke_case

ORT = {"onnxruntime": {"versions": ["1.19.0", "1.20"]}}
PUBLIC_KEYS = {
    *("id", "case", "block", "framework", "package", "requested", "version", "device", "config", "host"),
    *("hardware", "placement", "status", "known", "stage", "symptoms", "outputs", "latency"),
}


def test_a_run_keeps_its_provenance_and_evidence_and_reads_back_the_same(project):
    given = case("pad-avgpool-fusion")
    project.matrix({"m": given}, ORT)
    finished = project.run(timing=True)
    run, cell = finished.json, finished.cells[1]
    assert (run["schema"], finished.code) == (1, 1)
    assert set(cell) >= PUBLIC_KEYS
    assert (cell["requested"], cell["version"], cell["hardware"]) == ("1.20", "1.20.1", run["host"]["cpu"])
    assert (
        run["cases"]["m"]["hashes"]["model"] == hashlib.sha256(Path(given["model"]).read_bytes()).hexdigest()
    )
    folder = finished.folder_of(cell)
    error = np.abs(np.load(folder / "output-0.npy") - np.load(folder / "reference-0.npy")).max()
    assert error == pytest.approx(cell["outputs"][0]["max_abs_error"])
    samples = json.loads((folder / "samples-ms.json").read_bytes())
    assert np.median(samples) == pytest.approx(cell["latency"]["median_ms"], abs=1e-5)
    stored = project.command("report", Path(run["run"]).name, "--format", "json")
    assert (stored.json, stored.code) == (run, 1)


def test_known_hides_only_the_kind_of_failure_that_it_names(project):
    known = [
        {"version": "1.19", "status": "mismatch", "reason": "fusion"},
        {"version": "1.20", "status": "crash"},
    ]
    project.matrix({"m": case("pad-avgpool-fusion")}, ORT, known=known)
    finished = project.run()
    assert [(c["status"], c["known"]) for c in finished.cells] == [("mismatch", True), ("mismatch", False)]
    assert (finished.code, project.run("--only", "version=1.19").code) == (1, 0)


def test_names_stay_inside_the_results_folder_and_stay_text(project):
    names = ["../../../escape", "/tmp/infermatrix-escape", "=1+1 | <b>[x](y)", "A", "a"]
    project.matrix(dict.fromkeys(names, smoke_case()), {"onnxruntime": {"versions": "1.20"}})
    finished = project.run()
    folders = {finished.folder_of(cell).resolve() for cell in finished.cells}
    assert {folder.parent for folder in folders} == {Path(finished.json["run"]) / "cells"}
    assert len({folder.name.lower() for folder in folders}) == len(names)
    rows = list(csv.DictReader(io.StringIO(project.command("report", "--format", "csv").out)))
    assert (rows[2]["case"], rows[2]["requested"], rows[2]["status"]) == ("'=1+1 | <b>[x](y)", "1.20", "pass")
    page = project.command("report", "--format", "markdown").out
    assert r"### =1+1 \| \<b\>\[x\](y) on onnxruntime" in page
    assert "| 1.20.1    | pass  |" in page


def test_resume_reuses_only_what_still_holds(project):
    shutil.copy(smoke_case()["expected"], project.folder / "expected.npy")
    project.matrix({"same": smoke_case(), "edited": {**smoke_case(), "expected": "expected.npy"}}, ORT)
    first = project.run("--only", "version=1.19", timing=True)
    np.save(project.folder / "expected.npy", np.load(project.folder / "expected.npy") + 1)
    resumed = project.run("--resume", timing=True)
    assert [cell["status"] for cell in resumed.cells] == ["pass", "pass", "mismatch", "mismatch"]
    assert resumed.cells[0] == first.cells[0]
    assert project.command("report", first.json["run"], "--format", "json").json == first.json
    assert project.run(timing=True).cells[0]["latency"] != first.cells[0]["latency"]


def test_a_damaged_or_newer_run_is_named_and_resume_mends_it(project):
    assert project.command("report").code == 2
    project.matrix({"m": smoke_case()}, ORT)
    finished = project.run()
    (finished.folder_of(finished.cells[0]) / "cell.json").write_text('{"id": ')
    damaged = project.command("report")
    assert (damaged.code, "cell.json: this file is damaged" in damaged.err) == (2, True)
    mended = project.run("--resume")
    # How often a cell is repeated depends on how fast it runs.
    assert [{**cell, "runs": 0} for cell in mended.cells] == [{**cell, "runs": 0} for cell in finished.cells]
    (Path(mended.json["run"]) / "run.json").write_text('{"schema": 2}')
    assert "Upgrade" in project.command("report").err


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_clean(project):
    project.matrix({"m": smoke_case()}, ORT)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "harness", "run", "--format", "json", "--no-timing"]
    variables = {**os.environ, "TERM": "xterm", "LANG": "C.UTF-8"}
    out = subprocess.run(
        command, cwd=project.folder, env=variables, stdout=subprocess.PIPE, stderr=theirs
    ).stdout
    drawn = os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert len(json.loads(out)["cells"]) == 2
    assert "checking" in drawn and "2/2" in drawn and "\x1b[" in drawn
