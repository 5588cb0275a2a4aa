"""Latency verdicts on real releases."""

import json

import pytest
from project import case, smoke_case
from virtual_clock import clocked


def test_a_run_compares_each_right_release_with_the_last_right_one(project):
    configs = clocked(project, "2 if version < (1, 19) else 1 if version < (1, 21) else 5")
    block = {"versions": ["1.18.1", "1.19.0", "1.21.0"], "configs": configs}
    project.matrix({"pad": case("pad-avgpool-fusion")}, {"onnxruntime": block})
    finished = project.command("run", "--format", "json", "--time-budget", 600)
    first, wrong, last = (cell["latency"] for cell in finished.cells)
    assert (first["versus_previous"], wrong["versus_previous"]) == (None, None)
    speed = last["versus_previous"]
    assert (speed["verdict"], speed["against"], speed["rounds"]) == ("slower", finished.cells[0]["id"], 5)
    assert [speed[key] for key in ("low", "ratio", "high")] == pytest.approx([2.5] * 3)
    assert [last[key] for key in ("first_ms", "median_ms", "p90_ms", "p99_ms")] == pytest.approx([5] * 4)
    assert last["peak_memory_mb"] > 10 and last["load_ms"] == 0
    rounds = json.loads((finished.folder_of(finished.cells[2]) / "rounds.json").read_bytes())
    assert sum(len(each["samples_ms"]) for each in rounds) == last["samples"] and rounds[0]["warm_up_ms"]
    assert "pad is 2.50 times slower (2.50 to 2.50) in onnxruntime 1.21.0" in project.command("report").words
    project.matrix({"pad": case("pad-avgpool-fusion")}, {"onnxruntime": {**block, "versions": "1.21.0"}})
    assert project.run("--resume", timing=True).cells[0]["latency"]["versus_previous"] is None


@pytest.mark.parametrize(
    "scope",
    [("--within", "1.19.2,1.20.0,1.20.1,1.21.0"), ("--good", "1.19.0", "--bad", "1.21.0")],
    ids=["map", "halve"],
)
def test_bisect_finds_where_speed_changed(project, scope):
    configs = clocked(project, "2 if version < (1, 20) else 5 if version < (1, 21) else 1")
    project.matrix({"pad": smoke_case()}, {"onnxruntime": {"versions": "1.19.2", "configs": configs}})
    finished = project.command("bisect", "--latency", *scope, "--time-budget", 6000, "--format", "json")
    steps = [(each["before"], each["after"], each["now"]) for each in finished.json["transitions"]]
    assert (steps, finished.code) == ([("1.19.2", "1.20.0", "slower"), ("1.20.1", "1.21.0", "faster")], 0)
