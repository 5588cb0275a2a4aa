"""The rounds and their statistics, on simulated machines."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from made_up_runs import made_cell

from harness.engine.benchmark import MOST_ROUNDS, run_rounds
from harness.judge.speed import compare_speed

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
