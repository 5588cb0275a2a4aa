"""Recognises outputs that differ only because results with nearly equal scores came in another order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor
from harness.domain.results import OutputResult
from harness.judge.output import explained_by
from harness.judge.tolerance import Context, tolerance_for

MAX_VALUES = 1 << 20
LONGEST_TIE = 2000
WIDEST_ROW = 8
CORNERS = 4


@dataclass(frozen=True)
class _Ranking:
    """Scores that are sorted along their last axis, and that agree in the result and the reference."""

    output: str
    column: int | None
    scores: Tensor


def explain_ties(
    outputs: Sequence[OutputResult],
    actual: Mapping[str, Tensor],
    expected: Mapping[str, Tensor],
    context: Context,
) -> list[OutputResult]:
    """Mark the wrong outputs as `reordered` if near ties explain them all, and suggest a comparison.

    They remain mismatches. Only their symptom and detail change.
    """
    wrong = [each for each in outputs if each.status == "mismatch"]
    names = [each.name for each in wrong]
    is_plain = all(
        each.comparison == "elementwise" and set(each.symptoms) <= {"values", "region"} for each in wrong
    )
    if not wrong or not is_plain or any(expected[name].size > MAX_VALUES for name in names):
        return list(outputs)
    actual = {
        name: t.reshape(expected[name].shape) for name, t in actual.items() if t.size == expected[name].size
    }
    rankings = (
        each
        for each in _rankings(actual, expected, context)
        if _explains(each, names, actual, expected, context)
    )
    if ranking := next(rankings, None):
        advice = _advice(ranking, names, expected)
        words = f"differs only in the order of near ties in '{ranking.output}'; {advice}"
    elif all(_is_permuted(actual[name], expected[name]) for name in names):
        advice = f"`compare: {{{names[0]}: {{method: top-k, k: {expected[names[0]].shape[-1]}}}}}`"
        words = f"has the same indices in another order; if they are of near ties, use {advice}"
    else:
        return list(outputs)
    reordered: dict[str, object] = {"symptoms": ["reordered"], "region": None}
    updates = {name: {**reordered, **explained_by(names[0])} for name in names[1:]}
    updates[names[0]] = {**reordered, "detail": words}
    return [each.model_copy(update=updates[each.name]) if each.name in updates else each for each in outputs]


def _near(actual: Tensor, expected: Tensor, whole: Tensor, context: Context) -> Tensor:
    if whole.dtype.kind != "f":
        return np.asarray(actual == expected)
    tolerance = tolerance_for(whole, context)
    return np.isclose(actual, expected, tolerance.rtol, tolerance.atol)


def _rankings(
    actual: Mapping[str, Tensor], expected: Mapping[str, Tensor], context: Context
) -> Iterator[_Ranking]:
    """Yield each output, or column of one, that could be the scores by which the results are sorted."""
    for name, got in actual.items():
        right = expected[name]
        if right.dtype.kind != "f" or not right.ndim or not 1 < right.size <= MAX_VALUES:
            continue
        width = right.shape[-1] if right.ndim > 1 and right.shape[-1] <= WIDEST_ROW else 0
        for column in (None, *range(width)):
            ours, theirs = (each if column is None else each[..., column] for each in (got, right))
            steps = np.diff(theirs, axis=-1)
            is_sorted = steps.size and ((steps <= 0).all() or (steps >= 0).all())
            # A column of equal labels is sorted too, but it is not a score.
            is_label = column is not None and (theirs == theirs.round()).all()
            if is_sorted and not is_label and _near(ours, theirs, theirs, context).all():
                yield _Ranking(name, column, theirs)


def _explains(
    ranking: _Ranking,
    names: list[str],
    actual: Mapping[str, Tensor],
    expected: Mapping[str, Tensor],
    context: Context,
) -> bool:
    """Return whether every wrong row has only swapped places with a row of nearly the same score."""
    shape = ranking.scores.shape
    if any(expected[name].shape[: len(shape)] != shape for name in names):
        return False
    scores = ranking.scores.reshape(-1, shape[-1])
    pairs = [[side[name].reshape(*scores.shape, -1) for side in (actual, expected)] for name in names]
    is_off = np.any([~_near(got, right, right, context).all(-1) for got, right in pairs], axis=0)
    has_tie = False
    for batch, row in zip(*np.nonzero(is_off), strict=True):
        tied = np.flatnonzero(_near(scores[batch], scores[batch, row], scores, context))[:LONGEST_TIE]
        has_tie = has_tie or len(tied) > 1
        # The last rows may tie with results that were cut off. That can't excuse a large part of the list.
        if tied[-1] == shape[-1] - 1 and len(tied) <= max(1, shape[-1] // 4):
            continue
        for side in (0, 1):
            found = [
                _near(pair[side][batch, tied], pair[1 - side][batch, row], pair[1], context).all(-1)
                for pair in pairs
            ]
            if not np.all(found, axis=0).any():
                return False
    return has_tie


def _is_permuted(actual: Tensor, expected: Tensor) -> bool:
    """Return whether both tensors hold the same distinct integers along their last axis."""
    if expected.dtype.kind not in "iu" or not expected.ndim:
        return False
    ordered = np.sort(expected)
    return bool((np.sort(actual) == ordered).all() and np.diff(ordered).all())


def _advice(ranking: _Ranking, names: list[str], expected: Mapping[str, Tensor]) -> str:
    """Suggest the `compare` entry that would accept the reordering."""
    shape = ranking.scores.shape
    if ranking.column is not None:
        return f"use `compare: {{{ranking.output}: {{method: detections, columns: ...}}}}`"
    boxes = [name for name, tensor in expected.items() if tensor.shape == (*shape, CORNERS)]
    labels = [name for name, t in expected.items() if t.shape == shape and name != ranking.output]
    if boxes:
        keys = f"scores: {ranking.output}" + (f", labels: {labels[0]}" if labels else "")
        return f"use `compare: {{{boxes[0]}: {{method: detections, {keys}}}}}`"
    return f"use `compare: {{{names[0]}: {{method: top-k, k: {shape[-1]}}}}}`"
