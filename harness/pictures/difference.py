"""Draws the reference, the result, and a map of where they differ."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from harness.domain.case import Tensor, describe_shape
from harness.judge.elements import compare_exactly, compare_floats
from harness.judge.tolerance import Context, tolerance_for
from harness.pictures.panels import save_panels

SHORTEST, LONGEST = 96, 384
WRONG, RIGHT, NOT_FINITE = (200, 20, 20), (240, 240, 240), (230, 0, 230)


def draw_difference(name: str, actual: Tensor, expected: Tensor, context: Context, path: Path) -> None:
    """Save the three panels as one picture at `path`. The tensors must have the same shape."""
    if expected.dtype.kind == "f":
        wrong = compare_floats(actual, expected, tolerance_for(expected, context)).wrong
    else:
        wrong = compare_exactly(actual, expected).wrong
    shape = expected.shape or (1,)
    # For an image with its channels last, both the width and the channels run across.
    across = 2 if len(shape) > 2 and shape[-1] <= 4 < shape[-2] else 1
    columns = int(np.prod(shape[-across:]))
    actual, expected, wrong = (each.reshape(-1, columns) for each in (actual, expected, wrong))
    starts = [
        np.linspace(0, length, min(length, LONGEST), endpoint=False, dtype=int) for length in wrong.shape
    ]
    # One wrong element marks its whole pixel, so that none is lost in a large tensor.
    marked = np.logical_or.reduceat(np.logical_or.reduceat(wrong, starts[0], 0), starts[1], 1)
    got, right = (each[np.ix_(*starts)].astype(np.float64) for each in (actual, expected))
    finite = right[np.isfinite(right)]
    low, high = np.percentile(finite, [1, 99]) if finite.size else (0.0, 1.0)
    low, high = (finite.min(), finite.max()) if low == high else (low, high)
    panels = {
        "reference": _shaded(right, low, high),
        "result": _shaded(got, low, high),
        f"wrong: {np.count_nonzero(wrong)} of {wrong.size}": np.where(marked[..., None], WRONG, RIGHT),
    }
    zoom = max(1, LONGEST // max(marked.shape))
    size = (max(SHORTEST, marked.shape[1] * zoom), max(SHORTEST, marked.shape[0] * zoom))
    pictures = {
        title: Image.fromarray(each.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)
        for title, each in panels.items()
    }
    axes = "the last axis runs across" if across == 1 else "the last two axes run across"
    caption = (
        f"{name[:40]!a} {describe_shape(shape)}: {axes}, the rest down. Black is {low:.3g}, white {high:.3g}."
    )
    save_panels(pictures, caption, path)


def _shaded(values: Tensor, low: float, high: float) -> Tensor:
    """Map the values from `low` to `high` to greys, and give NaN and infinities a colour of their own."""
    with np.errstate(all="ignore"):
        grey = np.nan_to_num((values - low) / ((high - low) or 1.0)).clip(0, 1) * 255
    return np.where(np.isfinite(values)[..., None], grey[..., None], NOT_FINITE)
