"""Compares keypoints by how far each has moved. They may be coordinates, heatmaps or SimCC vectors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor, describe_shape
from harness.domain.sources import Comparison
from harness.judge.tasks.common import CannotTell, Task

THRESHOLD = 0.3
HIGHEST_SCORE = 1.5
PEAK_MOVES = 1.5
"""A peak may move to the next bin on both axes, which is just under this distance."""


@dataclass(frozen=True)
class Keypoints:
    """The decoded points, one in each row, with their scores if they have any."""

    points: Tensor
    scores: Tensor | None
    bins: tuple[int, int] | None = None
    """The height and width of the grid, if the points are peaks on a grid."""
    height_at: Callable[[Tensor], Tensor] | None = None

    def confident(self, comparison: Comparison, slack: float = 0.0) -> Tensor:
        """Return a mask of the points whose score reaches the threshold plus `slack`."""
        threshold = THRESHOLD if comparison.threshold is None else comparison.threshold
        return np.ones(len(self.points), bool) if self.scores is None else self.scores >= threshold + slack


def compare_keypoints(task: Task) -> str | None:
    """Describe the keypoints that moved, were lost or were added, or return None if they match."""
    right, got = (decode(side, task.lead, task.comparison) for side in (task.expected, task.actual))
    is_guessed = task.comparison.columns is None and task.comparison.scores is None and right.bins is None
    if (
        is_guessed
        and right.scores is not None
        and not 0 <= right.scores.min() <= right.scores.max() <= HIGHEST_SCORE
    ):
        raise CannotTell("has a third column that is not a score; give `columns`, such as x y z")
    fault, shape = _fault(right, got, task), task.pair[1].shape
    if (
        fault is None
        or right.bins
        or len(shape) < 3
        or shape[-3] < 2
        or _fault(right, _lined_up(got, right, shape), task)
    ):
        return fault
    if len(shape) == 3:
        raise CannotTell(
            "has the same sets of keypoints in another order, which is right for people and not for images"
        )
    return None


def _fault(right: Keypoints, got: Keypoints, task: Task) -> str | None:
    slack = task.default(None, (0.01, 0.05, 0.05, 0.15, 0.2))
    seen = right.confident(task.comparison)
    invented = got.confident(task.comparison, slack) & ~right.confident(task.comparison, -slack)
    if not seen.any() and not invented.any():
        raise CannotTell("has no keypoint that reaches the `threshold`; give a real image, or lower it")
    extent = float(np.linalg.norm(np.ptp(right.points[seen], axis=0))) if seen.any() else 0.0
    share = task.default(None, (0.005, 0.01, 0.01, 0.03, 0.05))
    least = PEAK_MOVES if right.bins else share * float(np.abs(right.points[seen]).max(initial=0)) / 10
    allowed = max(share * extent, least) if task.comparison.distance is None else task.comparison.distance
    distances = np.linalg.norm(got.points - right.points, axis=1)
    moved = seen & ~(distances <= allowed)
    if right.height_at is not None and right.scores is not None:
        # If two peaks are equally high, either may be chosen.
        moved &= ~np.isclose(
            right.height_at(got.points.astype(int)), right.height_at(right.points.astype(int)), slack / 10
        )
    if moved.any():
        how_far = f"more than {allowed:.3g}, up to {distances[moved].max():.3g}"
        return f"has {moved.sum()} of {seen.sum()} keypoints off by {how_far}"
    lost = right.confident(task.comparison, slack) & ~got.confident(task.comparison, -slack)
    if lost.any() or invented.any():
        return f"loses {lost.sum()} of {seen.sum()} confident keypoints, and has {invented.sum()} others"
    if right.scores is not None and got.scores is not None:
        is_off = seen & ~np.isclose(got.scores, right.scores, 2 * slack, 2 * slack)
        return f"has {is_off.sum()} of {seen.sum()} keypoints with another score" if is_off.any() else None
    return None


def _lined_up(got: Keypoints, right: Keypoints, shape: tuple[int, ...]) -> Keypoints:
    """Return the keypoints with each image's people in the same order as in the reference."""
    from scipy.optimize import linear_sum_assignment

    rows = np.arange(len(got.points)).reshape(-1, *shape[-3:-1])
    for people in rows:
        gaps = np.abs(right.points[people][:, None] - got.points[people][None]).sum(axis=(2, 3))
        people[:] = people[linear_sum_assignment(np.nan_to_num(gaps, posinf=0))[1]]
    order = rows.reshape(-1)
    return Keypoints(got.points[order], None if got.scores is None else got.scores[order])


def decode(outputs: Mapping[str, Tensor], lead: str, comparison: Comparison) -> Keypoints:
    """Read the keypoints from SimCC vectors, from heatmaps or from rows of coordinates."""
    tensor = outputs[lead]
    if tensor.ndim < 2 or tensor.dtype.kind not in "iuf":
        raise CannotTell(f"has shape {describe_shape(tensor.shape)}, and holds no keypoints")
    if comparison.y is not None:
        across, down = (
            each.reshape(-1, each.shape[-1]) for each in (tensor, np.atleast_1d(outputs[comparison.y]))
        )
        if len(across) != len(down):
            raise CannotTell(f"has {len(across)} keypoints, and '{comparison.y}' has {len(down)}")
        points, each = np.stack([across.argmax(1), down.argmax(1)], 1), np.arange(len(across))
        scores, bins = np.minimum(across.max(1), down.max(1)), (down.shape[1], across.shape[1])
        return Keypoints(points * 1.0, scores, bins, lambda at: across[each, at[:, 0]] + down[each, at[:, 1]])
    if comparison.heatmaps:
        height, width = tensor.shape[-2:]
        maps = tensor.reshape(-1, height * width)
        points, each = np.stack(np.divmod(maps.argmax(1), width)[::-1], 1), np.arange(len(maps))
        return Keypoints(points * 1.0, maps.max(1), (height, width), lambda at: maps[each, at @ [1, width]])
    columns = comparison.columns or ("x", "y", "score")[: max(2, tensor.shape[-1])]
    if len(columns) != tensor.shape[-1]:
        raise CannotTell(f"has shape {describe_shape(tensor.shape)}, not rows of {' '.join(columns)}")
    table = tensor.reshape(-1, len(columns)).astype(np.float64)
    scores = table[:, columns.index("score")] if "score" in columns else None
    if comparison.scores is not None:
        scores = outputs[comparison.scores].reshape(-1)
        if scores.size != len(table):
            raise CannotTell(
                f"has {len(table)} keypoints, and '{comparison.scores}' has {scores.size} values"
            )
    return Keypoints(table[:, [columns.index(axis) for axis in "xyz" if axis in columns]], scores)
