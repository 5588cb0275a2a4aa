"""Compares masks by the overlap of each class or instance."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from harness.domain.case import Tensor
from harness.judge.symptoms import blocks
from harness.judge.tasks.common import CannotTell, Task
from harness.judge.tolerance import CHUNK

EDGE_PIXELS = 2
"""This many pixels of a mask may always differ, however small the mask is."""
SLACK = 0.01


def compare_masks(task: Task) -> str | None:
    """Describe the masks that overlap their reference too little, or return None if none does."""
    least = task.default(task.comparison.min, (0.99, 0.98, 0.98, 0.93, 0.85))
    areas = [each for actual, expected in _label_maps(task) for each in _areas(actual, expected)]
    low = [
        shared / union for shared, union in areas if union - shared > max(EDGE_PIXELS, (1 - least) * union)
    ]
    if low:
        return f"has {len(low)} of {len(areas)} masks with an IoU below {least:g}, down to {min(low):.3g}"
    if not areas:
        raise CannotTell("has only empty masks; give a real image, or check `threshold`")
    return None


def _label_maps(task: Task) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the actual and expected labels of each plane.

    Label 0 is the background, unless the classes come from an axis.
    """
    actual, expected = task.pair
    if expected.dtype.kind not in "biuf":
        raise CannotTell("is not a mask")
    if task.comparison.axis is not None:
        actual, expected = (each.argmax(task.axis()) + 1 for each in task.pair)
    threshold = None if task.comparison.axis is not None else _threshold(expected, task.comparison.threshold)
    plane = max(1, math.prod(expected.shape[-3:] if expected.shape[-1:] == (1,) else expected.shape[-2:]))
    for ours, theirs in zip(actual.reshape(-1, plane), expected.reshape(-1, plane), strict=True):
        yield (ours, theirs) if threshold is None else (ours > threshold, theirs > threshold)


def _threshold(expected: Tensor, given: float | None) -> float | None:
    """Return the value above which a pixel is in the mask, or None if the values are labels."""
    if given is not None or expected.dtype.kind != "f":
        return given
    low, high = expected.min(), expected.max()
    if low >= -SLACK and high <= 1 + SLACK:
        return 0.5
    if low < -SLACK:
        return 0.0
    if all((block == block.round()).all() for block in blocks(expected)):
        return None
    raise CannotTell(
        f"runs from {low:.3g} to {high:.3g}, as neither probabilities nor logits do; give `threshold`"
    )


def _areas(actual: Tensor, expected: Tensor) -> list[tuple[int, int]]:
    """Return the areas of the intersection and the union for each label."""
    shared: dict[int, int] = {}
    total: dict[int, int] = {}
    for start in range(0, expected.size, CHUNK):
        ours, theirs = (np.rint(each[start : start + CHUNK] * 1.0) for each in (actual, expected))
        for counts, values in ((total, ours), (total, theirs), (shared, theirs[ours == theirs])):
            for label, count in zip(*np.unique(values, return_counts=True), strict=True):
                counts[int(label)] = counts.get(int(label), 0) + int(count)
    return [(shared.get(label, 0), count - shared.get(label, 0)) for label, count in total.items() if label]
