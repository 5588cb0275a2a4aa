"""Nights, played one after another against real releases."""

import shutil
import signal
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from xml.etree import ElementTree

from graphs import endless
from project import ROOT, case, require, smoke_case, wait_until
from webhooks import serving

PAD = {"pad": case("pad-avgpool-fusion")}


def night(project, *arguments):
    return project.command("nightly", "--format", "json", "--no-timing", *arguments)


def kinds(finished):
    return [(each["kind"], each["old_version"], each["version"]) for each in finished.json["changes"]]


def test_three_nights_of_an_index_that_grows(project, hook, tmp_path):
    def publish(*arguments):
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
        subprocess.run([*download, "--dest", tmp_path / "wheels", *arguments], check=True)
        for wheel in (tmp_path / "wheels").iterdir():
            (folder := tmp_path / "index" / wheel.name.split("-")[0].lower()).mkdir(
                parents=True, exist_ok=True
            )
            wheel.rename(folder / wheel.name)

    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")) as index:
        project.matrix(PAD, {"onnxruntime": {"versions": "latest"}}, index_url=index.url)
        project.variables |= {"INFERMATRIX_WEBHOOK": hook.url, "NO_PROXY": "127.0.0.1"}
        publish("onnxruntime==1.18.1")
        first = night(project)
        assert (first.code, kinds(first), hook.bodies) == (0, [], [])
        publish("--no-deps", "onnxruntime==1.19.0")
        second = night(project)
        assert (second.code, kinds(second)) == (1, [("broke", "1.18.1", "1.19.0")])
        assert second.json["changes"][0]["transitions"][0]["after"] == "1.19.0"
        latest = project.folder / "results" / "latest"
        assert "1 regression" in (latest / "summary.md").read_text() and (latest / "report.html").exists()
        assert ElementTree.parse(latest / "junit.xml").findall(".//failure")
        assert (night(project).code, len(hook.bodies)) == (0, 1)
        publish("--no-deps", "onnxruntime==1.21.0")
        third = night(project)
    assert (third.code, kinds(third)) == (0, [("fixed", "1.19.0", "1.21.0")])
    assert [(body["regressions"], body["changes"][0]["kind"]) for body in hook.bodies] == [
        (1, "broke"),
        (0, "fixed"),
    ]
    assert kinds(project.command("diff", "--format", "json")) == kinds(third)


def test_a_break_is_bisected_and_an_outlived_known_entry_is_reported(project):
    known = [{"version": "1.18", "reason": "long gone"}]
    project.matrix(PAD, {"onnxruntime": {"versions": "1.18.1"}}, known=known)
    assert [each["reason"] for each in night(project).json["fixed_known"]] == ["long gone"]
    project.matrix(PAD, {"onnxruntime": {"versions": ["1.18.1", "1.20.1"]}}, known=known)
    finished = project.command("nightly", "--no-timing")
    assert (
        finished.code == 1
        and "A bisection found that it changes to mismatch between 1.18.1 and 1.19.0." in finished.words
    )
    assert "(long gone) can be deleted" in finished.words
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    project.matrix(PAD, {"onnxruntime": {"versions": "1.21.0"}}, known=known)
    moved = night(project)
    assert ("fixed", "1.20.1", "1.21.0") in kinds(moved) and moved.json["fixed_known"][0]["cells"] == 0


def test_ten_runs_of_an_unchanged_matrix_report_no_change_and_keep_to_the_retention(project, hook):
    project.matrix(PAD, {"onnxruntime": {"versions": ["1.18.1", "1.19.0"], "devices": ["cpu", "cuda"]}})
    by_hand = Path(project.run().json["run"])
    arguments = ("nightly", "--format", "json", "--time-budget", 0.01, "--keep", 3, "--webhook", hook.url)
    # In pairs, which must not collide.
    nights = [
        project.finish(each) for _ in range(5) for each in [project.start(*arguments) for _ in range(2)]
    ]
    assert [(each.code, each.json["changes"]) for each in nights] == [(0, [])] * 10 and hook.bodies == []
    chain = sorted((each.json["new"], each.json["old"]) for each in nights)
    assert [old for _, old in chain] == [str(by_hand), *(new for new, _ in chain[:-1])]
    kept = sorted(map(str, (project.folder / "results").glob("2*")))
    assert kept == [str(by_hand), *(new for new, _ in chain[-3:])]


def test_neither_an_interrupted_nor_a_damaged_run_is_the_baseline(project):
    block = {"onnxruntime": {"versions": "1.21.0"}}
    project.matrix({"c": smoke_case()}, block)
    whole, damaged, headless, untold = (Path(night(project).json["new"]) for _ in range(4))
    next(damaged.glob("cells/*/cell.json")).write_text("{")
    (headless / "run.json").write_text("")
    (untold / "changes.json").unlink()
    project.matrix({"c": smoke_case(), "endless": endless(project.folder)}, block)
    process = project.start("nightly")
    interrupted = wait_until(
        lambda: [each for each in whole.parent.glob("2*/cells") if each.parent > untold]
    )[0].parent
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    project.matrix({"c": smoke_case()}, block)
    finished = night(project)
    assert (finished.code, finished.json["old"], kinds(finished)) == (0, str(whole), [])
    assert [finished.err.count(f"skipping the run {each}") for each in (damaged, headless)] == [1, 1]
    assert not interrupted.exists()


def test_a_failure_that_does_not_come_again_is_no_regression(project):
    script = """
        import os
        def load(device, config):
            if os.path.exists(flag := os.path.join(os.path.dirname(__file__), "hiccup")):
                os.remove(flag)
                raise RuntimeError("a hiccup")
            return lambda inputs: {"y": inputs["x"]}
    """
    project.write("same.py", script)
    only = {"script": "same.py:load", "inputs": {"x": [1, 2]}, "expected": {"y": [1, 2]}}
    project.matrix({"s": only}, {"onnxruntime": {"versions": "1.21.0"}})
    assert night(project).code == 0
    project.write("hiccup", "")
    finished = night(project)
    assert (finished.code, kinds(finished)) == (0, [("changed", "1.21.0", "1.21.0")])
    assert project.command("diff").code == 0
    project.write(
        "same.py",
        script.replace("if os.path.exists(", "if True or os.path.exists(").replace("os.remove(flag)", ""),
    )
    assert kinds(night(project)) == [("broke", "1.21.0", "1.21.0")]


def test_the_workflow_passes_actionlint():
    require(shutil.which("actionlint"), "actionlint")
    linted = subprocess.run(
        ["actionlint", ROOT / ".github/workflows/nightly.yml"], capture_output=True, text=True
    )
    assert (linted.returncode, linted.stdout) == (0, "")
