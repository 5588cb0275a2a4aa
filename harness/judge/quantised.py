"""Recognises expected values that came from a model before it was quantised."""

from __future__ import annotations

import math

from harness.domain.case import Tensor
from harness.domain.probes import Probes
from harness.judge.error_profile import huge_limit, profile_of

LEAST_SHARE = 0.2
SMALL_ERROR, MOST_ERROR = 0.06, 0.12
"""Shares of the spread. An error between them counts as small only if quantisation costs just that much."""
SAME_SIZE = 1.25
MOST_BIAS = 0.2
"""The share of the error that may be a gain or an offset."""


def looks_requantised(name: str, expected: Tensor, probes: Probes) -> bool:
    """Return whether a trusted run differs from `expected` all over, and by about what quantisation costs.

    A gain, an offset or a few wrong slices leave the other errors far smaller than that.
    """
    plain = probes.tensors(name, [probes.plain], expected.shape)
    dithered = probes.tensors(name, probes.dithered, expected.shape)
    if not plain or not dithered:
        return False
    limit = huge_limit(expected)
    found = profile_of(plain[0], expected, limit)
    healthy = [profile_of(each, plain[0], limit) for each in dithered]
    return found.residual > LEAST_SHARE * min(each.residual for each in healthy) and (
        found.median >= LEAST_SHARE * min(each.median for each in healthy)
    )


def is_small_and_unbiased(name: str, expected: Tensor, probes: Probes) -> bool:
    """Return whether a trusted run is near enough to `expected` to assume that quantisation is the cause.

    Nothing shows where `expected` came from, and a wrong model can be as far from it as quantisation is.
    """
    (plain,), limit = probes.tensors(name, [probes.plain], expected.shape), huge_limit(expected)
    found = profile_of(plain, expected, limit)
    dithered = probes.tensors(name, probes.dithered, expected.shape)
    cost = sum(profile_of(each, plain, limit).rms for each in dithered) / len(dithered)
    most = MOST_ERROR if cost / SAME_SIZE <= found.rms <= cost * SAME_SIZE else SMALL_ERROR
    bias = max(abs(found.offset), abs(found.gain) * found.spread)
    chance = 2 / math.sqrt(max(found.count, 1))
    return found.rms <= most * (found.spread or found.size) and bias <= max(MOST_BIAS, chance) * found.rms
