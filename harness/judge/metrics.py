"""Computes the figures that are reported for every floating-point output, whatever its verdict."""

from __future__ import annotations

import math
import re

import numpy as np

from harness.domain.case import Tensor
from harness.judge.symptoms import blocks
from harness.judge.tolerance import CHUNK

SCORE_NAMES = re.compile(r"logit|prob|score|class|pred", re.IGNORECASE)
FEATURE_NAMES = re.compile(r"embed|hidden|feat|pool|present|past|box|state", re.IGNORECASE)
DIGITS = 6


def metrics_of(
    name: str, actual: Tensor, expected: Tensor, is_ranked: bool = False
) -> dict[str, float | None]:
    """Return `relative_error`, `cosine` and, for scores, `top1_agreement`. The shapes must be equal.

    Only elements that are finite in both tensors count. A figure that has no finite value is None.
    """
    count, origin, sums = 0, None, np.zeros(6)
    with np.errstate(all="ignore"):
        for ours, theirs in zip(blocks(actual), blocks(expected), strict=True):
            finite = np.isfinite(ours) & np.isfinite(theirs)
            got, right = ours[finite].astype(np.float64), theirs[finite].astype(np.float64)
            if right.size:
                # Measuring from one of the values keeps a large mean from swallowing the variance.
                origin = right[0] if origin is None else origin
                error, shifted = got - right, right - origin
                pairs = ((error, error), (shifted, shifted), (got, right), (got, got), (right, right))
                sums += [shifted.sum(), *(np.einsum("i,i", a, b) for a, b in pairs)]
                count += right.size
        mean, error, shifted, product, got, right = sums / count
        spread = np.sqrt(max(shifted - mean * mean, 0.0)) or np.sqrt(right)
        figures = {
            "relative_error": np.sqrt(error) / spread if error else 0.0,
            "cosine": np.clip(product / np.sqrt(got) / np.sqrt(right), -1, 1) if error else 1.0,
        }
    if (axis := _class_axis(name, expected.shape, is_ranked)) is not None:
        figures["top1_agreement"] = _top1_agreement(*(np.moveaxis(t, axis, -1) for t in (actual, expected)))
    return {key: reported(value) for key, value in figures.items()}


def reported(value: float) -> float | None:
    """Round a figure for the results, or return None if JSON can't hold it."""
    return float(f"{value:.{DIGITS + 2}g}") if math.isfinite(value) else None


def _class_axis(name: str, shape: tuple[int, ...], is_ranked: bool) -> int | None:
    """Return the axis of the classes if the output's name or shape suggests that it holds scores."""
    axis = max((position for position, length in enumerate(shape) if length > 1), default=None)
    if axis is None or 0 in shape:
        return None
    if is_ranked or SCORE_NAMES.search(name):
        return 1 if len(shape) == 4 and axis == 3 else axis
    return axis if axis <= 2 and not FEATURE_NAMES.search(name) else None


def _top1_agreement(actual: Tensor, expected: Tensor) -> float:
    """Return the share of the rows in which both tensors have the same best class."""
    actual, expected = (each.reshape(-1, each.shape[-1]) for each in (actual, expected))
    step = max(1, CHUNK // expected.shape[1])
    parts = (slice(start, start + step) for start in range(0, len(expected), step))
    return sum(int((actual[part].argmax(1) == expected[part].argmax(1)).sum()) for part in parts) / len(
        expected
    )
