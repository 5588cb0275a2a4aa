"""Estimates how far healthy runs of a model lie from its reference at a precision below f32."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from harness.domain.case import Tensor
from harness.domain.probes import Probes
from harness.domain.status import Precision
from harness.judge.error_profile import ErrorProfile, huge_limit, profile_of
from harness.judge.tolerance import Context, depth_of

UNIT_ROUNDOFF: dict[Precision, float] = {"tf32": 2.0**-11, "f16": 2.0**-11, "bf16": 2.0**-8}
"""The largest relative error of rounding once."""
USUAL_NOISE: dict[Precision, tuple[float, float]] = {
    "f32": (1e-5, 1e-4),
    "tf32": (1e-3, 5e-3),
    "f16": (2e-3, 5e-3),
    "bf16": (8e-3, 3e-2),
    "int8": (2e-2, 1.2e-1),
}
"""The noise that is assumed where none was measured, over the spread, in a shallow and in a deep graph."""
F32_NOISE, F32_REACH = 2e-5, 1e-3
INT8_STEP = 2.0**-8
INDEPENDENT_REACH = 3.0
"""Another runtime's error counts as noise if it is within this many times what the probes caused."""


@dataclass(frozen=True)
class Noise:
    """The largest figures that healthy runs gave. The fields have the meanings of `ErrorProfile`'s."""

    rms: float
    row_rms: float
    median: float
    worst: float
    offset: float
    gain: float
    huge_error: float
    freedom: float
    slices: dict[int, Tensor]
    is_measured: bool


def last_rounding(found: ErrorProfile, context: Context) -> Noise:
    """Return the noise of rounding the output itself, which is the least that any run at a precision has."""
    return _even_noise(found, 0.0, UNIT_ROUNDOFF.get(context.precision, F32_NOISE) / 2, False)


def noise_for(name: str, expected: Tensor, found: ErrorProfile, context: Context) -> Noise:
    """Return the noise that the context's probes show for an output, or else the usual noise."""
    probes = context.probes() if context.probes else None
    healthy = _healthy_profiles(name, expected, probes) if probes else []
    if probes and healthy and probes.covers_graph:
        least = last_rounding(found, context)
        # A huge value may be tipped by a step, though no probe happened to tip one.
        least = replace(least, huge_error=INT8_STEP) if context.precision == "int8" else least
        return _largest(least, healthy, True)
    depth, (shallow, deep) = depth_of(context.node_count), USUAL_NOISE[context.precision]
    of_size = UNIT_ROUNDOFF.get(context.precision, F32_NOISE) * (0.5 + depth)
    usual = _even_noise(found, shallow * (deep / shallow) ** depth, of_size, True)
    return _largest(usual, healthy, False)


def _healthy_profiles(name: str, expected: Tensor, probes: Probes) -> list[ErrorProfile]:
    """Return the errors of the dithered runs, and of the other runtimes that are about as near."""
    plain = probes.tensors(name, [probes.plain], expected.shape)
    if not plain:
        return []
    limit = huge_limit(expected)
    usable = profile_of(expected, expected, limit).count
    dithered = (profile_of(t, plain[0], limit) for t in probes.tensors(name, probes.dithered, expected.shape))
    # A run that the dither drove to NaN says nothing of rounding.
    healthy = [each for each in dithered if each.count >= usable / 2 and math.isfinite(each.rms)]
    if not probes.covers_graph:
        # These runs are the judged release's own, so they count only if it is right at full precision.
        own = profile_of(plain[0], expected, limit)
        healthy = healthy if own.rms <= max([F32_REACH * own.size, *(each.rms for each in healthy)]) else []
    reach = INDEPENDENT_REACH * max((each.rms for each in healthy), default=0.0)
    others = (
        profile_of(t, expected, limit) for t in probes.tensors(name, probes.independent, expected.shape)
    )
    return healthy and healthy + [each for each in others if each.rms <= reach]


def _even_noise(found: ErrorProfile, of_spread: float, of_size: float, may_shift_rows: bool) -> Noise:
    """Return noise that is one share of the reference's spread plus another of each value's own size."""
    spread = found.spread or found.size
    rms = math.hypot(of_spread * spread, of_size * found.size)
    row_rms = math.hypot(of_spread * (found.row_spread or spread), of_size * found.size)
    slices = {
        axis: np.hypot(of_spread * sizes * spread / (found.size or 1), of_size * sizes)
        for axis, (_, sizes) in found.slices.items()
    }
    largest = max((float(sizes.max()) for _, sizes in found.slices.values()), default=found.size)
    worst = rms * max(4.0, 2 * largest / (found.size or 1)) * (2 if may_shift_rows else 1)
    # Equal values round alike, and a runtime may truncate, so one rounding can be all offset or all gain.
    rows = math.sqrt(max(rms * rms - row_rms * row_rms, 0.0))
    offset = max(of_size * found.size, rows / 2)
    gain = max(of_size, rows / (spread or 1) / 2)
    huge_error = of_spread + 2 * of_size
    return Noise(rms, row_rms, rms, worst, offset, gain, huge_error, found.count / 3, slices, False)


def _largest(least: Noise, healthy: list[ErrorProfile], is_measured: bool) -> Noise:
    if not healthy:
        return least
    figures = {
        key: max(getattr(least, key), *(abs(getattr(each, key)) for each in healthy))
        for key in ("rms", "row_rms", "median", "worst", "offset", "huge_error")
    }
    # Noise that is added before a normalisation shrinks the signal, which the test of gain allows for apart.
    gains = (max(p.gain, -p.gain - (p.residual / (p.spread or 1)) ** 2 / 2) for p in healthy)
    figures["gain"] = max(least.gain, *gains)
    slices = {
        axis: np.max([floor, *(each.slices[axis][0] for each in healthy)], axis=0)
        for axis, floor in least.slices.items()
    }
    freedom = min(each.freedom for each in healthy)
    return Noise(**figures, freedom=freedom, slices=slices, is_measured=is_measured)
