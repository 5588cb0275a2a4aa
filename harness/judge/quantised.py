"""Recognises expected values that came from a model before it was quantised."""

from __future__ import annotations

from harness.domain.case import Tensor
from harness.domain.probes import Probes
from harness.judge.error_profile import huge_limit, profile_of

LEAST_SHARE = 0.2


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
