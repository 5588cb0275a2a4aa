"""Summarises the difference between two tensors: its size, its bias, and how it lies along each axis."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor
from harness.judge.tolerance import CHUNK, SAMPLE_SIZE, measure

SHORTEST_ROW = 16
HUGE = 1000.0
"""A value over this many times the typical one, such as a mask's -1e9, counts only in `huge_error`."""


@dataclass(frozen=True)
class ErrorProfile:
    """Figures for `actual - expected`, in the tensor's own units. Each size is a root mean square."""

    count: int
    mean: float
    """`mean`, `spread` and `row_spread` describe the reference. The last leaves out each row's own mean."""
    spread: float
    row_spread: float
    rms: float
    row_rms: float
    """The error that is left when each row's mean error is taken away."""
    median: float
    worst: float
    offset: float
    gain: float
    """The slope of the error against the reference. It is -0.1 if the values are 10% too small."""
    freedom: float
    """Roughly the number of elements that carry the error."""
    huge_error: float
    """The largest relative error among the huge values."""
    slices: dict[int, tuple[Tensor, Tensor]]
    """For each axis, the size of the error and of the reference at each index."""

    @property
    def size(self) -> float:
        return math.hypot(self.mean, self.spread)

    @property
    def residual(self) -> float:
        """The error that neither a gain nor an offset accounts for."""
        explained = math.hypot(self.offset, self.gain * self.spread)
        return math.sqrt(max((self.rms - explained) * (self.rms + explained), 0.0))


def huge_limit(expected: Tensor) -> float:
    """Return the magnitude above which a value is taken for a mask, and not for data."""
    return HUGE * max(measure(expected)[0], 1.0)


def profile_of(actual: Tensor, expected: Tensor, limit: float) -> ErrorProfile:
    """Compare two tensors of one shape, a tile at a time. Values beyond `limit` in `expected` are huge."""
    shape = expected.shape or (1,)
    split = max((n for n in range(len(shape)) if math.prod(shape[n:]) >= SHORTEST_ROW), default=0)
    width = math.prod(shape[split:])
    actual, expected = actual.reshape(-1, width), expected.reshape(-1, width)
    # By row: the count, then the sum and the sum of squares of the error and of the reference.
    rows = np.zeros((5, len(expected)))
    columns = np.zeros((3, width if width <= SAMPLE_SIZE else 0))
    product = fourth = worst = huge_error = 0.0
    samples, origin = [np.empty(0)], None
    with np.errstate(all="ignore"):
        for down, across in _tiles(len(expected), width):
            right = expected[down, across].astype(np.float64)
            error = actual[down, across] - right
            finite = np.isfinite(error)
            valid = finite & (np.abs(right) <= limit)
            huge_error = max(huge_error, float(np.abs(error / right).max(where=finite & ~valid, initial=0)))
            if origin is None and valid.any():
                origin = float(right.flat[valid.argmax()])
            error, shifted = np.where(valid, error, 0), np.where(valid, right - (origin or 0), 0)
            squares = error * error
            rows[:, down] += [each.sum(1) for each in (valid, error, squares, shifted, shifted * shifted)]
            if columns.size:
                sizes = np.where(valid, right * right, 0)
                columns[:, across] += [each.sum(0) for each in (valid, squares, sizes)]
            product += float((error * shifted).sum())
            fourth += float((squares * squares).sum())
            worst = max(worst, float(np.abs(error).max()))
            samples.append(np.abs(error[valid][:: (expected.size // SAMPLE_SIZE) | 1]))
        count, origin = int(rows[0].sum()), origin or 0.0
        offset, square, mean, moment = rows[1:].sum(1) / max(count, 1)
        row_error, row_moment = (
            (rows[n] ** 2 / np.maximum(rows[0], 1)).sum() / max(count, 1) for n in (1, 3)
        )
        variance, sample = max(moment - mean * mean, 0.0), np.concatenate(samples)
        by_row = np.stack([rows[0], rows[2], rows[4] + origin * (2 * rows[3] + origin * rows[0])])
        return ErrorProfile(
            count=count,
            mean=float(origin + mean),
            spread=math.sqrt(variance),
            row_spread=math.sqrt(max(moment - row_moment, 0.0)),
            rms=math.sqrt(square),
            row_rms=math.sqrt(max(square - row_error, 0.0)),
            median=float(np.median(sample)) if sample.size else 0.0,
            worst=worst,
            offset=float(offset),
            gain=float((product / count - offset * mean) / variance) if variance else 0.0,
            freedom=float((square * count) ** 2 / fourth) if 0 < fourth < math.inf else float(count),
            huge_error=huge_error,
            slices=_by_axis(by_row, shape[:split], 0) | _by_axis(columns, shape[split:], split),
        )


def _tiles(height: int, width: int) -> Iterator[tuple[slice, slice]]:
    step = max(1, CHUNK // width)
    for top in range(0, height, step):
        for left in range(0, width, CHUNK):
            yield slice(top, top + step), slice(left, left + CHUNK)


def _by_axis(sums: Tensor, shape: tuple[int, ...], first_axis: int) -> dict[int, tuple[Tensor, Tensor]]:
    """Turn counts and sums of squares into the root mean squares at each index of each axis."""
    found = {}
    for axis, length in enumerate(shape if sums.size else ()):
        if length > 1:
            others = tuple(1 + other for other in range(len(shape)) if other != axis)
            count, errors, sizes = sums.reshape(3, *shape).sum(others)
            count = np.maximum(count, 1)
            found[first_axis + axis] = (np.sqrt(errors / count), np.sqrt(np.maximum(sizes, 0) / count))
    return found
