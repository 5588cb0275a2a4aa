"""Compares two tensors of the same shape, element by element."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from harness.domain.case import Tensor
from harness.judge.symptoms import blocks
from harness.judge.tolerance import CHUNK, Tolerance, measure

STRAY_SHARE = 0.01


@dataclass(frozen=True)
class Difference:
    """The result of comparing two tensors. `wrong` marks the elements that are outside the tolerance."""

    verdict: Literal["agrees", "differs", "near-zero"]
    wrong: NDArray[np.bool_]
    max_abs_error: float | None
    """The largest error among the elements that are finite in both tensors."""
    non_finite: int = 0
    """The number of places where only one tensor has a NaN or an infinity."""


@dataclass
class _Tally:
    """Running totals over the chunks of a tensor."""

    non_finite: int = 0
    past_stray: int = 0
    max_error: float = 0.0
    max_wrong_error: float = 0.0


def compare_exactly(actual: Tensor, expected: Tensor) -> Difference:
    """Compare integers, booleans or text, which must be equal."""
    wrong = np.asarray(actual != expected)
    if not wrong.any():
        return Difference("agrees", wrong, None if expected.dtype.kind == "U" else 0.0)
    if expected.dtype.kind == "U":
        return Difference("differs", wrong, None)
    errors = (np.abs(a.astype(np.float64) - b) for a, b in zip(blocks(actual), blocks(expected), strict=True))
    # Two large integers may round to the same float, so the error is taken to be at least 1.
    return Difference("differs", wrong, max(float(e.max(where=np.isfinite(e), initial=1.0)) for e in errors))


def compare_floats(actual: Tensor, expected: Tensor, tolerance: Tolerance) -> Difference:
    """Compare floating-point or complex tensors within a tolerance, one chunk at a time."""
    wrong, tally = np.zeros(expected.size, bool), _Tally()
    flat_actual, flat_expected = actual.reshape(-1), expected.reshape(-1)
    with np.errstate(all="ignore"):
        for start in range(0, expected.size, CHUNK):
            part = slice(start, start + CHUNK)
            atol = tolerance.atol_at(start, min(start + CHUNK, expected.size))
            wrong[part] = _compare_chunk(flat_actual[part], flat_expected[part], tolerance, atol, tally)
    verdict = _verdict(int(wrong.sum()), tally, expected, tolerance)
    max_error = min(tally.max_error, float(np.finfo(np.float64).max))
    return Difference(verdict, wrong.reshape(expected.shape), max_error, tally.non_finite)


def _compare_chunk(
    actual: Tensor, expected: Tensor, tolerance: Tolerance, atol: Tensor | float, tally: _Tally
) -> NDArray[np.bool_]:
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    finite = np.isfinite(actual) & np.isfinite(expected)
    # NaN matches only NaN, and an infinity matches only an infinity of the same sign.
    unmatched = ~finite & (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    error = np.where(finite, np.abs(actual - expected), 0.0)
    size = np.where(finite, np.abs(expected), 0.0)
    allowed = tolerance.rtol * size + atol
    outside = error > allowed
    tally.non_finite += int(unmatched.sum())
    tally.past_stray += int((error > tolerance.rtol * size + tolerance.stray_factor * atol).sum())
    tally.max_error = max(tally.max_error, float(error.max()))
    tally.max_wrong_error = max(tally.max_wrong_error, float(error.max(where=outside, initial=0)))
    wrong: NDArray[np.bool_] = outside | unmatched
    return wrong


def _verdict(
    wrong: int, tally: _Tally, expected: Tensor, tolerance: Tolerance
) -> Literal["agrees", "differs", "near-zero"]:
    if tally.non_finite:
        return "differs"
    if not tally.past_stray and wrong <= max(1, STRAY_SHARE * expected.size):
        return "agrees"
    if tally.max_wrong_error <= tolerance.noise:
        largest = measure(expected)[1]
        return "agrees" if largest == 0 or largest > 100 * tolerance.noise else "near-zero"
    return "differs"
