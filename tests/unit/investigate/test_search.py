"""The search over releases, and the minimiser, against histories that are made up."""

import math
import random
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from harness.investigate.minimise import minimise
from harness.investigate.search import Goal, Trial, boundaries, next_tests, symptom_changes, wrong_ends

FAILING = st.sampled_from(["mismatch", "error", "crash"])
ANY = st.sampled_from(["pass", "pass", "mismatch", "error", "unsupported", "unavailable"])


def search(goal, behave):
    evidence = {}
    for _ in range(100 * goal.count):
        if not (positions := next_tests(goal, evidence)):
            return evidence
        for position in positions:
            assert 0 <= position < goal.count
            trial = behave(position)
            evidence.setdefault(position, []).append(trial if isinstance(trial, Trial) else Trial(trial))
    raise AssertionError("the search did not end")


def true_boundaries(history):
    testable = [position for position, status in enumerate(history) if status != "unavailable"]
    return [(a, b) for a, b in pairwise(testable) if history[a] != history[b]]


@given(st.lists(ANY, min_size=1, max_size=40))
def test_mapping_every_release_finds_every_transition_and_repeats_both_its_sides(history):
    evidence = search(Goal(len(history)), history.__getitem__)
    assert boundaries(evidence) == true_boundaries(history)
    assert all(len(evidence[side]) >= 3 for pair in true_boundaries(history) for side in pair)


@given(st.lists(st.integers(1, 150), min_size=2, max_size=4), st.booleans())
def test_between_two_ends_each_transition_costs_a_logarithm(lengths, is_fix):
    statuses = zip(("pass", "mismatch", "error", "crash"), lengths, strict=False)
    history = [status for status, length in statuses for _ in range(length)][:: -1 if is_fix else 1]
    ends = (0, len(history) - 1)[:: -1 if is_fix else 1]
    evidence = search(Goal(len(history), *ends), history.__getitem__)
    assert boundaries(evidence) == true_boundaries(history)
    assert len(evidence) <= (math.ceil(math.log2(len(history))) + 3) * (len(lengths) - 1)


@given(st.lists(ANY, max_size=40), FAILING)
def test_whatever_lies_between_the_ends_a_boundary_is_found_and_none_is_invented(middle, last):
    history = ["pass", *middle, last]
    found = boundaries(search(Goal(len(history), 0, len(history) - 1), history.__getitem__))
    assert found and set(found) <= set(true_boundaries(history))


@given(st.integers(0, 30), st.integers(1, 30), st.integers(0, 30), st.data())
def test_from_one_bad_release_both_edges_are_found_around_untestable_ones(before, during, after, data):
    history = ["pass"] * before + ["mismatch"] * during + ["pass"] * after
    bad = data.draw(st.integers(before, before + during - 1))
    for position in data.draw(st.sets(st.integers(0, len(history) - 1))) - {bad}:
        history[position] = "unavailable"
    assert boundaries(search(Goal(len(history), bad=bad), history.__getitem__)) == true_boundaries(history)


@given(st.lists(ANY, min_size=2, max_size=20))
def test_ends_that_are_not_as_given_stop_the_search(history):
    goal = Goal(len(history), 0, len(history) - 1)
    evidence = search(goal, history.__getitem__)
    wrong = [0] * (history[0] != "pass") + [goal.bad] * (history[-1] in ("pass", "unavailable"))
    assert wrong_ends(goal, evidence) == wrong
    assert not wrong or sorted(evidence) == [0, goal.bad]


@given(st.integers(8, 40), st.integers(0, 10**6), st.sampled_from(["mismatch", "crash"]))
def test_a_race_in_every_release_gives_no_boundary(count, seed, failure):
    chance = random.Random(seed)
    odds = [chance.uniform(0.3, 0.7) for _ in range(count)]
    evidence = search(Goal(count), lambda position: failure if chance.random() < odds[position] else "pass")
    assert boundaries(evidence) == []


def test_a_load_error_beside_a_flaky_release_is_still_a_boundary():
    history = ["error", "error", "flaky", "mismatch", "pass"]
    assert boundaries(search(Goal(5), history.__getitem__)) == [(1, 2)]


def test_a_failure_that_changes_kind_by_chance_is_one_failure():
    turns = iter(range(1000))

    def behave(position):
        return "pass" if position > 3 else ("crash", "mismatch", "mismatch")[next(turns) % 3]

    assert boundaries(search(Goal(6), behave)) == [(3, 4)]


def test_a_symptom_that_changes_is_listed_apart_unless_it_is_chance():
    steady = [Trial("mismatch", symptom) for symptom in ("inf", "inf", "shape")]
    evidence = search(Goal(3), steady.__getitem__)
    assert (boundaries(evidence), symptom_changes(evidence)) == ([], [(1, 2)])
    garbage = iter(["nan", "inf", "inf", "nan"])
    assert symptom_changes(search(Goal(2), lambda _: Trial("mismatch", next(garbage)))) == []


@given(st.integers(1, 300), st.data())
def test_the_minimiser_keeps_just_what_is_needed_in_few_attempts(count, data):
    needed = data.draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=4))
    attempts = []

    def attempt(items):
        attempts.append(items)
        return items if needed <= set(items) else None

    assert minimise(range(count), attempt) == sorted(needed)
    assert len(attempts) <= 3 * len(needed) * (math.log2(count) + 2)


@given(st.integers(1, 12), st.integers(0, 10**6))
def test_no_one_item_can_be_taken_from_a_minimum_whatever_the_property(count, seed):
    def holds(items):
        return len(items) == count or random.Random(f"{seed}{items}").random() < 0.4

    kept = minimise(range(count), lambda items: items if holds(items) else None)
    assert holds(kept)
    assert len(kept) == 1 or not any(holds([each for each in kept if each != item]) for item in kept)
