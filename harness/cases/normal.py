"""Normal values that are the same, to the last bit, on every machine.

RandomState's own go through the C library's `log`, whose last bit depends on the library and on the CPU.
This is its polar method, on its stream, with only the operations whose results IEEE 754 fixes.
"""

from __future__ import annotations

import numpy as np

from harness.domain.case import Tensor

LOG_OF_TWO, ROOT_OF_HALF = 0.6931471805599453, 0.7071067811865476
# The first term left out is below a double's precision.
SERIES_TERMS = 11


def standard_normal(random: np.random.RandomState, count: int) -> Tensor:
    """Values come in pairs, so an odd count must be the last that is drawn."""
    values, filled = np.empty(count + count % 2), 0
    while filled < values.size:
        points = 2.0 * random.random_sample(values.size - filled) - 1.0
        x, y = points[::2], points[1::2]
        squared = x * x + y * y
        inside = np.flatnonzero((squared < 1.0) & (squared != 0.0))
        squared, end = squared[inside], filled + 2 * inside.size
        factor = np.sqrt(-2.0 * _log(squared) / squared)
        values[filled:end:2], values[filled + 1 : end : 2] = factor * y[inside], factor * x[inside]
        filled = end
    return values[:count]


def _log(values: Tensor) -> Tensor:
    """log(m) is 2 atanh((m - 1) / (m + 1)), whose series is short for m near 1."""
    mantissa, exponent = np.frexp(values)
    is_low = mantissa < ROOT_OF_HALF
    mantissa *= 1.0 + is_low
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    squared, series = ratio * ratio, np.zeros_like(ratio)
    for term in reversed(range(SERIES_TERMS)):
        series *= squared
        series += 2.0 / (2 * term + 1)
    return np.asarray((exponent - is_low) * LOG_OF_TWO + ratio * series)
