"""Compares detections, which are matched by label and overlap in any order."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor, describe_shape
from harness.domain.sources import BOXES, Comparison
from harness.judge.tasks.common import CannotTell, Task

THRESHOLD = 0.3
MAX_OF_A_LABEL = 3000
HIGHEST_SCORE = 1.01
SHORTEST_CUT_LIST = 20


@dataclass(frozen=True)
class Detections:
    """The detections in one image, best first. Each box is `x1 y1 x2 y2`."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor


def threshold_of(comparison: Comparison) -> float:
    """Return the score that a detection must reach to count."""
    return THRESHOLD if comparison.threshold is None else comparison.threshold


def compare_detections(task: Task) -> str | None:
    """Describe the missed and extra detections, or return None if there are none."""
    threshold = threshold_of(task.comparison)
    slack = task.default(task.comparison.score_tolerance, (0.01, 0.05, 0.05, 0.15, 0.2))
    overlap = task.default(task.comparison.iou, (0.95, 0.9, 0.9, 0.8, 0.7))
    # A score that is just above the threshold on one side may be just below it on the other.
    right = decode(task.expected, task.lead, task.comparison, threshold - slack)
    _check_reading(right, task.comparison)
    try:
        got = decode(task.actual, task.lead, task.comparison, threshold - slack)
    except CannotTell as error:
        return str(error)
    if len(got) != len(right):
        return f"has detections for {len(got)} images, not {len(right)}"
    wanted = sum(int((each.scores >= threshold).sum()) for each in right)
    counts = [_unmatched(a, b, threshold, slack, overlap) for a, b in zip(right, got, strict=True)]
    missed, extra = (sum(each[side] for each in counts) for side in (0, 1))
    if missed or extra:
        return f"misses {missed} of the {wanted} detections that reach {threshold:g}, and has {extra} others"
    if not wanted:
        raise CannotTell(
            f"has no detection that scores {threshold:g}; give a real image, or lower `threshold`"
        )
    return None


def _check_reading(right: list[Detections], comparison: Comparison) -> None:
    """Raise CannotTell if the decoded reference makes no sense.

    The user has then described the output wrongly, and correct results would fail.
    """
    for each in right:
        inside_out = (each.boxes[:, 2:] < each.boxes[:, :2]).any(axis=1)
        if inside_out.sum() > len(each.boxes) / 10:
            raise CannotTell("has boxes that end before they start; check `format` or `columns`")
        if comparison.score_tolerance is None and each.scores.max(initial=0) > HIGHEST_SCORE:
            raise CannotTell("has scores above 1; give `activation`, or `threshold` and `score_tolerance`")


def decode(
    outputs: Mapping[str, Tensor], lead: str, comparison: Comparison, least: float
) -> list[Detections]:
    """Return each image's detections that score at least `least`.

    If a box has a score for each class, every class that reaches `least` is a separate detection.
    """
    table, columns = outputs[lead], comparison.columns or BOXES[comparison.format]
    if table.size == 0:
        table = (
            table.reshape(*(table.shape[:-1] or (0,)), len(columns))
            if 0 in table.shape[:-1] or table.ndim == 1
            else table
        )
    if table.ndim < 2 or table.shape[-1] != len(columns) or table.dtype.kind not in "iuf":
        raise CannotTell(f"has shape {describe_shape(table.shape)}, not rows of {' '.join(columns)}")
    images, count = math.prod(table.shape[:-2]), table.shape[-2]
    table = table.reshape(images, count, len(columns)).astype(np.float64)

    def column_for(column: str, name: str | None) -> Tensor | None:
        if name is None:
            return table[..., columns.index(column), None] if column in columns else None
        tensor = outputs[name]
        if tensor.size == images * count:
            return tensor.reshape(images, count, 1)
        # There may be a score for each class. The classes come last, or first as in ONNX's NMS.
        if (
            column == "score"
            and tensor.ndim > 1
            and math.prod(tensor.shape[:-2]) == images
            and count in tensor.shape[-2:]
        ):
            by_box = tensor if tensor.shape[-2] == count else tensor.swapaxes(-1, -2)
            return by_box.reshape(images, *by_box.shape[-2:])
        raise CannotTell(f"has {count} boxes, and '{name}' has shape {describe_shape(tensor.shape)}")

    scores, labels = column_for("score", comparison.scores), column_for("label", comparison.labels)
    if scores is None or scores.dtype.kind not in "iuf":
        raise CannotTell("has scores that are not numbers")
    scores, boxes, found = _activated(scores.astype(np.float64), comparison), _corners(table, columns), []
    for image in range(images):
        rows, classes = np.nonzero(scores[image] >= least)
        best_first = np.argsort(-scores[image][rows, classes], kind="stable")
        rows, classes = rows[best_first], classes[best_first]
        names = classes if labels is None else labels[image][rows, 0]
        found.append(Detections(boxes[image][rows], scores[image][rows, classes], names))
    return found


def _activated(scores: Tensor, comparison: Comparison) -> Tensor:
    """Apply the activation to the scores, and rule out the background class."""
    from scipy.special import expit, softmax

    if comparison.activation is not None and scores.size:
        scores = softmax(scores, axis=-1) if comparison.activation == "softmax" else expit(scores)
    if comparison.background is not None:
        if not -scores.shape[-1] <= comparison.background < scores.shape[-1]:
            raise CannotTell(
                f"has scores for {scores.shape[-1]} classes, and `background` is not one of them"
            )
        scores[..., comparison.background] = -np.inf
    return scores


def _corners(table: Tensor, columns: tuple[str, ...]) -> Tensor:
    form = next(name for name, needed in BOXES.items() if set(needed) <= set(columns))
    boxes = table[..., [columns.index(each) for each in BOXES[form]]]
    if form == "xyxy":
        return boxes
    start = boxes[..., :2] - boxes[..., 2:] / 2 if form == "cxcywh" else boxes[..., :2]
    return np.concatenate([start, start + boxes[..., 2:]], axis=-1)


def _unmatched(
    right: Detections, got: Detections, threshold: float, slack: float, overlap: float
) -> tuple[int, int]:
    """Count the detections that reach the threshold and have no match, in the reference and in the result."""
    from scipy.optimize import linear_sum_assignment

    lacking = [each.scores >= threshold for each in (right, got)]
    if len(right.scores) == len(got.scores) >= SHORTEST_CUT_LIST:
        # The last of the best N detections may tie with one that was cut off.
        at_cut = [np.isclose(each.scores, right.scores[-1], rtol=1e-3) for each in (right, got)]
        if at_cut[0].sum() == at_cut[1].sum() <= len(right.scores) // 10:
            lacking = [each & ~tied for each, tied in zip(lacking, at_cut, strict=True)]
    for label in np.unique(right.labels):
        ours, theirs = (np.flatnonzero(each.labels == label) for each in (right, got))
        if max(ours.size, theirs.size) > MAX_OF_A_LABEL:
            ours, theirs = ours[:MAX_OF_A_LABEL], theirs[:MAX_OF_A_LABEL]
            if lacking[0][ours[-1]]:
                raise CannotTell(f"has over {MAX_OF_A_LABEL} detections of one label; raise `threshold`")
        fits = _overlaps(right.boxes[ours], got.boxes[theirs]) >= overlap
        fits &= np.abs(right.scores[ours, None] - got.scores[theirs]) <= slack
        rows, columns = linear_sum_assignment(
            fits * (1.0 * lacking[0][ours, None] + lacking[1][theirs]), maximize=True
        )
        paired = fits[rows, columns]
        lacking[0][ours[rows[paired]]] = lacking[1][theirs[columns[paired]]] = False
    return int(lacking[0].sum()), int(lacking[1].sum())


def _overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Return the intersection over union of every pair. A box with no area overlaps only an equal box."""
    a, b = first[:, None], second[None]
    with np.errstate(all="ignore"):
        shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
        areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
        return np.where(np.isclose(a, b, 1e-4, 1e-6).all(-1), 1.0, shared / (areas - shared))
