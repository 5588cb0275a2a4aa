"""Holds an output's error to the noise of healthy runs. docs/judging.md lists the tests and their limits.

Rounding errors are small, unbiased and scattered. Each test looks for one way in which an error is not.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from harness.domain.case import Tensor
from harness.domain.status import Precision, Status
from harness.judge.error_profile import ErrorProfile, huge_limit, profile_of
from harness.judge.noise import Noise, last_rounding, noise_for
from harness.judge.tolerance import Context

SLACK = 2.0
"""An error passes if it is within this many times the largest that healthy runs showed."""
INT8_SLACK = 1.7
"""Measured noise at int8 takes less, because the probes already spread as far as tipped values can."""
DOUBT, ASSUMED_DOUBT = 2.0, 4.0
"""An error is a mismatch at this many times its limit. Less certain noise takes the second."""
MOST_ERROR, MOST_ROW_ERROR, MOST_OFFSET = 0.4, 0.6, 0.25
"""However large the noise is, an error of these shares of the spread never passes."""
MOST_HUGE_ERROR = 0.3
"""However large the noise is, a huge value that is off by this share of itself is a mismatch."""
FEW_VALUES, MANY_VALUES = 8, 32
FLAT = 1e-5


@dataclass(frozen=True)
class Assessment:
    """What the tests found. `reason` is a phrase that can follow the output's name."""

    status: Status
    reason: str
    noise: float | None = None
    """The measured noise over the reference's spread, or None if it was not measured."""
    region: str | None = None
    element_limit: float = 0.0
    """An element that is off by more than this is counted as wrong."""
    limits: dict[str, float] = field(default_factory=dict)
    """For each figure of `ErrorProfile`, the value beyond which the output is a mismatch.

    If one slice is wrong, `slice` is the limit of its error, and `axis` and `index` say where it is.
    """


@dataclass(frozen=True)
class _Test:
    """One figure of the error, with the most that passes."""

    key: str
    value: float
    limit: float
    words: str
    region: str | None = None
    place: tuple[int, int] | None = None
    """For the test of one slice, its axis and its index."""

    @property
    def excess(self) -> float:
        return self.value / self.limit if self.limit else math.inf if self.value else 0.0


def assess(name: str, actual: Tensor, expected: Tensor, context: Context) -> Assessment:
    """Judge two tensors of one shape. The noise is measured only if one rounding can't explain the error."""
    found = profile_of(actual, expected, huge_limit(expected))
    if not math.isfinite(found.rms) or found.huge_error > MOST_HUGE_ERROR:
        return Assessment("mismatch", "has huge values that differ from the reference's")
    least = _assess_against(last_rounding(found, context), found, actual, expected, context)
    if least.status == "pass":
        return least
    return _assess_against(noise_for(name, expected, found, context), found, actual, expected, context)


def _assess_against(
    noise: Noise, found: ErrorProfile, actual: Tensor, expected: Tensor, context: Context
) -> Assessment:
    spread = found.spread or found.size or 1.0
    doubt = DOUBT if noise.is_measured and context.precision in ("int8", "f32") else ASSUMED_DOUBT
    # A run with little scatter has little bias too, even if other healthy runs have much of both.
    calm = min(1.0, 3 * found.residual / noise.rms) if noise.rms and noise.freedom >= MANY_VALUES else 1.0
    tests = [
        *_whole_tests(found, noise, context.precision, calm),
        *_slice_tests(found, noise, expected.shape, context),
    ]
    tests.sort(key=lambda each: each.key == "worst")
    # The first test that fails clearly gives the reason, so the more telling tests come first.
    failed = _damage(found, noise, actual, expected) or next((t for t in tests if t.excess > doubt), None)
    # Unrelated values are off by 1.4 times the spread.
    if (
        not failed
        and found.count >= MANY_VALUES
        and found.row_rms > max(found.row_spread, SLACK * noise.row_rms)
    ):
        failed = (
            _Test("row_rms", found.row_rms, 0, "is unrelated to the reference")
            if _is_too_large(found)
            else None
        )
    limits = {each.key: each.limit * doubt for each in _whole_tests(found, noise, context.precision, 1.0)}
    nearest = max(tests, key=lambda each: each.excess)
    status: Status = "unjudged"
    if failed:
        status, words = "mismatch", f"{failed.words}: "
        limits[failed.key] = min(
            limits.get(failed.key, math.inf), max(failed.limit * doubt, 0.7 * failed.value)
        )
        limits |= dict(zip(("axis", "index"), failed.place or (), strict=False))
    elif _is_too_large(found):
        words = "differs too much to tell rounding from a fault: "
    elif nearest.excess > 1:
        words = f"{nearest.words}, which may be rounding or a small fault: "
    else:
        status, words = "pass", ""
    return Assessment(
        status,
        f"{words}its relative error is {found.rms / spread:.2g}, and the "
        f"{'measured' if noise.is_measured else 'usual'} noise of rounding at {context.precision} "
        f"is {noise.rms / spread:.2g}",
        noise.rms / spread if noise.is_measured else None,
        failed.region if failed else None,
        2 * SLACK * noise.rms,
        {key: value for key, value in limits.items() if math.isfinite(value)},
    )


def _whole_tests(found: ErrorProfile, noise: Noise, precision: Precision, calm: float) -> Iterator[_Test]:
    """Yield the tests of the tensor as a whole. The factor `calm` narrows the limits of its bias."""
    spread = found.spread or found.size or 1.0
    # A figure that rests on a few elements varies more from one healthy run to the next.
    luck = 1 / math.sqrt(max(noise.freedom, 1.0))
    slack = (SLACK if precision != "int8" or not noise.is_measured else INT8_SLACK) * (1 + luck)
    chance = noise.rms * (0.1 + 3 * luck)
    least = noise.rms / 20
    # Noise that is added before a normalisation shrinks what is left of the signal.
    gain = (
        max(calm * (1.5 * SLACK * noise.gain + chance / spread), least / spread)
        + (found.residual / spread) ** 2
    )
    offset = max(calm * (1.5 * SLACK * noise.offset + chance), least)
    if not noise.is_measured:
        gain, offset = max(gain, SLACK * noise.gain), max(offset, SLACK * noise.offset)
    is_scaled = found.count >= MANY_VALUES and found.residual < abs(found.gain) * spread
    is_shifted = found.count >= MANY_VALUES and found.residual < abs(found.offset)
    biases = [
        (is_scaled, _Test("gain", abs(found.gain), gain, f"is scaled by {1 + found.gain:.3g}")),
        (is_shifted, _Test("offset", abs(found.offset), offset, f"is shifted by {found.offset:.3g}")),
    ]
    if found.huge_error:
        words = f"has a huge value that is off by {found.huge_error:.2g} of itself"
        yield _Test("huge_error", found.huge_error, 2 * SLACK * noise.huge_error, words)
    yield from (test for is_telling, test in biases if is_telling)
    yield _Test("rms", found.rms, slack * noise.rms, "is further off than healthy runs are")
    yield _Test("row_rms", found.row_rms, slack * noise.row_rms, "is further off than healthy runs are")
    if found.count >= MANY_VALUES:
        limit = 2 * slack * max(noise.median, noise.rms / 10)
        yield _Test("median", found.median, limit, "has more values off than healthy runs have")
    yield from (test for is_telling, test in biases if not is_telling)
    yield _Test(
        "worst", found.worst, 2 * SLACK * noise.worst, f"has a value that is off by {found.worst:.3g}"
    )


def _slice_tests(
    found: ErrorProfile, noise: Noise, shape: tuple[int, ...], context: Context
) -> Iterator[_Test]:
    """Yield a test of the worst row, column or channel along each axis."""
    for axis, (errors, sizes) in found.slices.items():
        length = found.count / shape[axis]
        # A slice that happened to be quiet may be as noisy as the rest, unless its values are much smaller.
        usual = noise.rms * np.minimum(1.0, 4 * sizes / (found.size or 1.0))
        if context.precision == "int8":
            usual = np.maximum(usual, noise.worst / math.sqrt(max(length, 1.0)) / 2)
        limits = 1.5 * SLACK * (1 + 1 / math.sqrt(max(length, 1.0))) * np.maximum(noise.slices[axis], usual)
        limits = np.maximum(limits, noise.rms / 30)
        index = int(np.argmax(errors / np.where(limits > 0, limits, np.inf)))
        region = _region(len(shape), axis, str(index))
        words = f"is further off in {region} than healthy runs are"
        yield _Test("slice", float(errors[index]), float(limits[index]), words, region, (axis, index))


def _damage(found: ErrorProfile, noise: Noise, actual: Tensor, expected: Tensor) -> _Test | None:
    """Describe a slice that is all zeros, or two that have changed places. No rounding does either."""
    for axis, (errors, sizes) in found.slices.items():
        length = expected.size // expected.shape[axis]
        ours, theirs = np.moveaxis(actual, axis, 0), np.moveaxis(expected, axis, 0)
        # Values that are mostly zero, as after a ReLU, or that are lost in the noise, may well round to zero.
        is_lost = np.isclose(errors, sizes, rtol=1e-6, atol=0) & (sizes > noise.slices[axis] * SLACK)
        for index in np.flatnonzero(is_lost & (sizes > noise.rms / 2))[:MANY_VALUES] if length > 1 else ():
            if not ours[index].any() and np.count_nonzero(theirs[index]) >= max(FEW_VALUES, 0.9 * length):
                region = _region(expected.ndim, axis, str(index))
                return _Test(
                    "slice", float(errors[index]), 0, f"is all zeros in {region}", region, (axis, int(index))
                )
        # Results that are sorted by nearly equal scores change places in healthy runs too.
        usual = np.maximum(noise.slices[axis], noise.rms or 1.0)
        if length >= MANY_VALUES and np.count_nonzero(errors > usual) > 1:
            first, second = sorted(map(int, np.argsort(errors / usual)[-2:]))
            limit = huge_limit(theirs[first])
            crossed = (
                profile_of(ours[a], theirs[b], limit).rms for a, b in ((first, second), (second, first))
            )
            if max(crossed) < 0.7 * min(errors[first], errors[second]):
                region = _region(expected.ndim, axis, f"{first} and {second}")
                words = f"has {region} in each other's places"
                return _Test("slice", float(errors[first]), 0, words, region, (axis, first))
    return None


def _is_too_large(found: ErrorProfile) -> bool:
    """Return whether the error could hide garbage. A tiny or constant tensor is held to its size."""
    spread = found.spread if found.spread > FLAT * found.size and found.count >= FEW_VALUES else found.size
    row_spread = found.row_spread if found.row_spread > FLAT * found.size else spread
    return (
        found.rms > MOST_ERROR * spread
        or abs(found.offset) > MOST_OFFSET * spread
        or (found.count >= FEW_VALUES and found.row_rms > MOST_ROW_ERROR * row_spread)
    )


def _region(rank: int, axis: int, index: str) -> str:
    return "[" + ", ".join(index if each == axis else ":" for each in range(rank)) + "]"
