"""Compares embeddings by their direction, and classifiers by their best classes."""

from __future__ import annotations

import numpy as np

from harness.domain.case import Tensor
from harness.judge.elements import compare_floats
from harness.judge.metrics import metrics_of
from harness.judge.output import TOO_FLAT, hides_in_offset
from harness.judge.tasks.common import CannotTell, Task
from harness.judge.tolerance import LEAST_FOR_SPREAD, tolerance_for

NOISE = 1e-6
LEAST_COSINE = 0.9999
FLATTEST, FLATTEST_SHORT = 1e-6, 1e-4
"""The least share of a long and of a short row's mean square that is taken to vary."""


def compare_cosine(task: Task) -> str | None:
    """Describe the vectors that point in another direction, or return None if none does."""
    if task.pair[1].dtype.kind not in "fiu":
        raise CannotTell("holds no vectors")
    is_default = task.comparison.min is None
    least = LEAST_COSINE if task.comparison.min is None else task.comparison.min
    cosines = np.concatenate([_cosines(actual, expected, is_default) for actual, expected in task.rows()])
    low = int((cosines < least - 1e-12).sum())
    if not low:
        return None
    return f"has a cosine below {least:g} in {low} of {cosines.size} vectors, down to {cosines.min():.6g}"


def _cosines(actual: Tensor, expected: Tensor, discounts_offset: bool) -> Tensor:
    """Return the cosine of each pair of rows over their finite elements. The others were checked earlier.

    Any two rows with the same large mean point the same way. With `discounts_offset`, the angle between them
    is measured against the part of the reference that varies.
    """
    first, second = (
        np.where(np.isfinite(expected), each, 0).astype(np.float64) for each in (actual, expected)
    )
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    # A vector of rounding noise has no direction, and matches a reference of zeros.
    both_zero = (np.abs(first).max(axis=1) <= NOISE) & ~second.any(axis=1)
    cosines = (first * second).sum(axis=1) / np.where(lengths > 0, lengths, 1)
    if discounts_offset:
        squares, variances, least = np.square(second).mean(axis=1), second.var(axis=1), FLATTEST
        if second.shape[1] < LEAST_FOR_SPREAD:
            # A few values may lie close together by chance, so the other rows count too.
            least = max(FLATTEST_SHORT, float(variances.sum() / (squares.sum() or 1)))
        varying = np.maximum(variances, squares * least)
        cosines = np.maximum(1 - (1 - cosines) * squares / np.where(varying > 0, varying, 1), -1)
    return np.asarray(np.where(lengths > 0, cosines, both_zero))


def compare_top_k(task: Task) -> str | None:
    """Describe the rows whose best `k` differ, or return None if none does.

    Scores must rank alike, except for near ties. Lists of indices must hold the same ones, in any order.
    """
    if task.pair[1].dtype.kind not in "fiu":
        raise CannotTell("holds neither scores nor indices")
    is_scores = task.pair[1].dtype.kind == "f"
    tolerance = tolerance_for(task.pair[1], task.context, None if task.context.has_user_tolerance else "f32")
    k, wrong, total, example = task.comparison.k, 0, 0, ""
    has_ties = False
    for actual, expected in task.rows():
        if is_scores:
            got, right = (np.argsort(-each, axis=1, kind="stable")[:, :k] for each in (actual, expected))
            best, chosen = (np.take_along_axis(expected, each, 1).astype(np.float64) for each in (right, got))
            is_off = ~np.isclose(chosen, best, tolerance.rtol, tolerance.atol, equal_nan=True)
            has_ties = has_ties or bool((chosen != best).any())
            # A constant row ranks as one long tie, and would otherwise match any nearly flat reference.
            is_off |= ((actual == actual[:, :1]).all(1) & ~(expected == expected[:, :1]).all(1))[:, None]
        else:
            got, right = actual[:, :k], expected[:, :k]
            is_off = np.sort(got, axis=1) != np.sort(right, axis=1)
        rows = np.flatnonzero(is_off.any(axis=1))
        if rows.size and not wrong:
            example = f"{got[rows[0], :10].tolist()}, not {right[rows[0], :10].tolist()}"
        wrong, total = wrong + rows.size, total + len(expected)
    if has_ties and not wrong and not task.context.has_user_tolerance:
        difference = compare_floats(*task.pair, tolerance)
        error = metrics_of(task.lead, *task.pair)["relative_error"]
        if difference.verdict == "agrees" and hides_in_offset(task.pair[1], error, difference):
            raise CannotTell(TOO_FLAT)
    return f"has another top {k} in {wrong} of {total} rows: {example}" if wrong else None
