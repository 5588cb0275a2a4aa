"""Decides whether one cell is slower than another. Each process counts once, however many samples it took."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, median

from harness.domain.results import Speed, SpeedChange

CONFIDENCE = 0.99
CONFIDENCE_OF_CHANGE = 0.999
"""This is stricter than `CONFIDENCE`, because the test is repeated after every round."""
LEAST_ROUNDS, LEAST_ROUNDS_FOR_CHANGE = 3, 5
MATTERS, MATTERS_MS = 1.10, 0.01
"""A change is reported only if it reaches both this ratio and this many milliseconds."""
BEYOND_BIAS = 1.03
"""Two copies of one build can differ by this ratio, however often they are run."""
SAME_WITHIN = 1.15
"""Two cells are called the same only if the whole interval lies within this ratio."""


def compare_speed(own_ms: Sequence[float], other_ms: Sequence[float], against: str) -> SpeedChange:
    """Compare two cells, given one median for each round.

    Ratios are taken within each round, so a machine whose speed drifts affects both cells alike.
    """
    logs = [math.log(own / other) for own, other in zip(own_ms, other_ms, strict=False)]
    ratio, low, high = estimate(logs)
    verdict: Speed = "unclear"
    if low is not None and high is not None:
        verdict = _verdict(ratio, low, high, median(other_ms), logs)
    return SpeedChange(verdict=verdict, against=against, ratio=ratio, low=low, high=high, rounds=len(logs))


def _verdict(ratio: float, low: float, high: float, base_ms: float, logs: Sequence[float]) -> Speed:
    def matters(factor: float, least: float = MATTERS) -> bool:
        return max(factor, 1 / factor) >= least and abs(factor - 1) * base_ms >= MATTERS_MS

    if not matters(ratio):
        return "unclear" if matters(low, SAME_WITHIN) or matters(high, SAME_WITHIN) else "same"
    if len(logs) < LEAST_ROUNDS_FOR_CHANGE or (low <= BEYOND_BIAS and high >= 1 / BEYOND_BIAS):
        return "unclear"
    _, least, most = estimate(logs, CONFIDENCE_OF_CHANGE)
    return "slower" if least and least > 1 else "faster" if most and most < 1 else "unclear"


def estimate(
    logs: Sequence[float], confidence: float = CONFIDENCE
) -> tuple[float, float | None, float | None]:
    """Return the typical value and its interval, given the logarithms of the measurements.

    It uses a trimmed mean and Yuen's interval, so that one disturbed process can't decide the result. The
    interval is None if there are too few measurements.
    """
    count = len(logs)
    if count < LEAST_ROUNDS:
        return math.exp(fmean(logs)), None, None
    from scipy.special import stdtrit

    cut = (count - LEAST_ROUNDS) // 5
    kept = sorted(logs)[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    # statistics.stdev works in exact fractions, which is many times slower.
    spread = math.dist(winsorised, [fmean(winsorised)] * count) / math.sqrt(count - 1)
    error = spread * math.sqrt((count - 1) / (len(kept) * (len(kept) - 1)))
    centre, margin = fmean(kept), error * float(stdtrit(len(kept) - 1, (1 + confidence) / 2))
    return math.exp(centre), math.exp(centre - margin), math.exp(centre + margin)
