"""Timing cells against each other: in rounds of fresh processes, until the answers are clear."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence

from harness.domain.results import SpeedChange
from harness.judge.speed import LEAST_ROUNDS, compare_speed
from harness.schedule.entrant import Entrant

MOST_ROUNDS = 40
SECONDS_FOR_A_CELL = 15.0
"""The budget, where the user gives none."""
SAMPLING_SHARE = 1 / 100
SAMPLING_S = (0.05, 2.0)
Pair = tuple[Entrant, Entrant]
"""The one that is judged, and the one that it is held against."""


def speed_of(own: Entrant, other: Entrant) -> SpeedChange | None:
    """None unless both ran throughout, on one machine, and neither was ever wrong."""
    if not (own.is_sound and other.is_sound and own.laps and other.laps) or own.place != other.place:
        return None
    return compare_speed(own.medians_ms, other.medians_ms, other.cell.id)


def is_unclear(own: Entrant, other: Entrant) -> bool:
    speed = speed_of(own, other)
    return speed is not None and speed.verdict == "unclear"


def race(
    entrants: Sequence[Entrant],
    pairs: Callable[[], Iterable[Pair]],
    seconds: float,
    say: Callable[[str], None],
    is_open: Callable[[Entrant, Entrant], bool] = is_unclear,
    least_rounds: int = LEAST_ROUNDS,
) -> None:
    """Each gets one round, whatever the budget. Neighbours in `entrants` run next to each other."""
    deadline = time.monotonic() + seconds
    share_s = seconds / max(1, len(entrants))
    sampling_s = min(max(share_s * SAMPLING_SHARE, SAMPLING_S[0]), SAMPLING_S[1])
    running = list(entrants)
    for number in range(1, MOST_ROUNDS + 1):
        if not running:
            return
        say(f"timing {running[0].cell.case}, round {number}")
        # Back and forth, so that nobody always goes first.
        _run_round(running if number % 2 else running[::-1], sampling_s)
        # One that has sat out a round never comes back, which keeps the rounds paired.
        running = [each for each in running if each.problem is None]
        if number >= least_rounds:
            needed = {
                each for pair in pairs() if set(pair) <= set(running) and is_open(*pair) for each in pair
            }
            running = [each for each in running if each in needed]
        if time.monotonic() + sum(each.last_lap_s for each in running) / 2 > deadline:
            return


def _run_round(entrants: Sequence[Entrant], sampling_s: float) -> None:
    for each, following in zip(entrants, [*entrants[1:], None], strict=True):
        each.lap(sampling_s)
        # Forks of one import share its memory layout, whose luck would then pass for the release's speed.
        if following is None or following.station is not each.station:
            each.station.rest()
