"""Tests whether a random operator's numbers have the distribution that its definition gives."""

from __future__ import annotations

import numpy as np

from harness.domain.case import Tensor
from harness.domain.reference import QUANTILE_LEVELS, NoiseDistribution
from harness.domain.status import Precision

# Both limits are over seven standard errors for a sample of 512 x 512, so chance never passes them.
MOMENT_LIMIT = 0.015
"""The mean and the deviation may each be off by this fraction of the right deviation."""
SHARE_LIMIT = 0.01
"""The share of the numbers that lie below a quantile may be off by this much."""
ROUNDING: dict[Precision, float] = {"f32": 2.0**-22, "tf32": 2.0**-10, "f16": 2.0**-10}
COARSEST_ROUNDING = 2.0**-7


def distribution_fault(sample: Tensor, right: NoiseDistribution, precision: Precision) -> str | None:
    """Say what is wrong with the sample, or return None if it fits the distribution."""
    numbers = np.sort(sample.astype(np.float64), axis=None)
    if not numbers.size or not np.isfinite(numbers).all():
        return "is not finite" if numbers.size else "is empty"
    rounding = max(right.rounding, ROUNDING.get(precision, COARSEST_ROUNDING))
    slack = rounding * max(map(abs, right.quantiles))
    mean, deviation = numbers.mean(), numbers.std()
    if max(abs(mean - right.mean), abs(deviation - right.deviation)) > MOMENT_LIMIT * right.deviation + slack:
        return (
            f"has mean {mean:.3g} and deviation {deviation:.3g}, "
            f"where {right.mean:.3g} and {right.deviation:.3g} are right"
        )
    quantiles, levels = np.array(right.quantiles), np.array(QUANTILE_LEVELS)
    below = np.searchsorted(numbers, quantiles - slack, "left") / numbers.size
    up_to = np.searchsorted(numbers, quantiles + slack, "right") / numbers.size
    errors = np.maximum(below - levels, levels - up_to)
    if errors[worst := errors.argmax()] <= SHARE_LIMIT:
        return None
    share = below[worst] if below[worst] > levels[worst] else up_to[worst]
    return f"has {share:.0%} of its values below {quantiles[worst]:.3g}, where {levels[worst]:.0%} is right"
