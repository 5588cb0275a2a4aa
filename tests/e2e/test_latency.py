"""Latency verdicts: the statistics on simulated machines, and the rounds on real releases."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from made_up_runs import made_cell
from project import case, control
from virtual_clock import clocked

from harness.domain.results import Latency
from harness.engine.benchmark import MOST_ROUNDS, run_rounds
from harness.judge.speed import compare_speed
from harness.report.speed import speed_findings
from harness.worker.timing import time_model

NOISES = {
    "quiet": lambda random: random.lognormal(0, 0.03),
    "wide": lambda random: random.lognormal(0, 0.25),
    "two speeds": lambda random: random.choice([0.82, 1.87]) * random.lognormal(0, 0.02),
    "rare stalls": lambda random: random.choice([1, 4], p=[0.9, 0.1]) * random.lognormal(0, 0.03),
}


class Simulated:
    problem, is_comparable, host, last_round_s = None, True, "here", 0.0

    def __init__(self, draw):
        self.draw, self.medians_ms = draw, []
        self.rounds, self.cell = self.medians_ms, made_cell()
        self.executor = SimpleNamespace(stop_idle=lambda: None)

    def run_round(self, sampling_s):
        self.medians_ms.append(self.draw())


def verdicts(noise, factor, times):
    random, found = np.random.RandomState(0), Counter()
    for _ in range(times):
        own, other = Simulated(lambda: factor * noise(random)), Simulated(lambda: noise(random))
        run_rounds([own, other], lambda both: [tuple(both)], 1e6, lambda text: None)
        assert len(own.rounds) == len(other.rounds) <= MOST_ROUNDS
        found[compare_speed(own.medians_ms, other.medians_ms, "").verdict] += 1
    return found


@pytest.mark.parametrize("noise", NOISES)
def test_a_release_against_itself_is_hardly_ever_slower_or_faster(noise):
    found = verdicts(NOISES[noise], 1.0, 400)
    assert found["slower"] + found["faster"] <= 4


@pytest.mark.parametrize(("factor", "verdict"), [(1.3, "slower"), (1 / 1.3, "faster"), (1.04, "same")])
def test_on_a_quiet_machine_a_change_is_named_only_if_it_matters(factor, verdict):
    assert verdicts(NOISES["quiet"], factor, 100)[verdict] >= 97


def test_too_few_rounds_are_unclear_and_microseconds_do_not_matter():
    assert compare_speed([2.0] * 4, [1.0] * 4, "").verdict == "unclear"
    assert compare_speed([2.0] * 5, [1.0] * 5, "").verdict == "slower"
    assert compare_speed([0.008] * 5, [0.004] * 5, "").verdict == "same"


def test_a_model_that_writes_into_its_inputs_gets_new_ones_for_every_run():
    seen = []

    def spoil(feed):
        seen.append(feed["x"].item())
        feed["x"] += 1
        return 0.001

    adapter = SimpleNamespace(bare_call=lambda feed: lambda: spoil(feed))
    assert len(time_model(adapter, {"x": np.zeros(())}, spoil, 0.001, True)["samples_ms"]) >= 3
    assert set(seen) == {0}


def test_a_gpu_slower_than_the_cpu_is_pointed_out_and_a_wrong_result_never_wins():
    def timed(milliseconds, **versus):
        return Latency(
            median_ms=milliseconds, p90_ms=milliseconds, samples=9, rounds_ms=[milliseconds] * 5, **versus
        )

    cpu = made_cell(latency=timed(2))
    gpu = made_cell(device="cuda", latency=timed(6, versus_cpu=compare_speed([6] * 5, [2] * 5, cpu.id)))
    wrong = made_cell(status="mismatch", config="hasty", latency=timed(1))
    slow, fastest = speed_findings([cpu, gpu, wrong])
    assert "3.00 times slower" in slow and "on cuda, than on the CPU" in slow
    assert "the fastest is onnxruntime 1.0.0, on cpu: 2.00 ms" in fastest
    assert "with config hasty, takes less time, but its status is mismatch" in fastest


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
    project.matrix({"pad": control()}, {"onnxruntime": {"versions": "1.19.2", "configs": configs}})
    finished = project.command("bisect", "--latency", *scope, "--time-budget", 6000, "--format", "json")
    steps = [(each["before"], each["after"], each["now"]) for each in finished.json["transitions"]]
    assert (steps, finished.code) == ([("1.19.2", "1.20.0", "slower"), ("1.20.1", "1.21.0", "faster")], 0)
