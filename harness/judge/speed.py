"""Whether one cell is slower than another. The unit of evidence is a process, never a sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev

from harness.domain.results import Speed, SpeedChange

CONFIDENCE = 0.99
CONFIDENCE_OF_CHANGE = 0.999
"""Stricter, since the question is asked again after every round."""
LEAST_ROUNDS, LEAST_ROUNDS_FOR_CHANGE = 3, 5
MATTERS, MATTERS_MS = 1.10, 0.01
"""A change must be this large, in both ways."""
BEYOND_BIAS = 1.03
"""What two copies of one build can differ by, however often they are run."""
SAME_WITHIN = 1.15


def compare_speed(own_ms: Sequence[float], other_ms: Sequence[float], against: str) -> SpeedChange:
    """Both hold one median for each round. A round pairs them, so that a drifting machine cancels out."""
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
    """From logarithms: a trimmed mean and Yuen's interval, so that one disturbed process does not decide."""
    count = len(logs)
    if count < LEAST_ROUNDS:
        return math.exp(fmean(logs)), None, None
    from scipy.special import stdtrit

    cut = (count - LEAST_ROUNDS) // 5
    kept = sorted(logs)[cut : count - cut]
    spread = stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    error = spread * math.sqrt((count - 1) / (len(kept) * (len(kept) - 1)))
    centre, reach = fmean(kept), error * float(stdtrit(len(kept) - 1, (1 + confidence) / 2))
    return math.exp(centre), math.exp(centre - reach), math.exp(centre + reach)
