"""Keypoints, by how far each has moved: as coordinates, heatmaps, or SimCC's two vectors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor, describe_shape
from harness.domain.sources import Comparison
from harness.judge.tasks.common import CannotTell, Task

THRESHOLD = 0.3
PEAK_MOVES = 1.5
"""A peak may tip into the next bin, on both axes."""


@dataclass(frozen=True)
class Keypoints:
    points: Tensor
    scores: Tensor | None
    bins: tuple[int, int] | None = None
    """The height and width of the grid, where they are peaks on one."""

    def confident(self, comparison: Comparison, slack: float = 0.0) -> Tensor:
        threshold = THRESHOLD if comparison.threshold is None else comparison.threshold
        return np.ones(len(self.points), bool) if self.scores is None else self.scores >= threshold + slack


def compare_keypoints(task: Task) -> str | None:
    right, got = (decode(side, task.lead, task.comparison) for side in (task.expected, task.actual))
    slack = task.default(None, (0.01, 0.05, 0.05, 0.15, 0.2))
    seen = right.confident(task.comparison)
    invented = got.confident(task.comparison, slack) & ~right.confident(task.comparison, -slack)
    if not seen.any() and not invented.any():
        raise CannotTell("has no keypoint that reaches the `threshold`; give a real image, or lower it")
    extent = float(np.hypot(*np.ptp(right.points[seen], axis=0))) if seen.any() else 0.0
    share = task.default(None, (0.005, 0.01, 0.01, 0.03, 0.05))
    least = PEAK_MOVES if right.bins else share * float(np.abs(right.points[seen]).max(initial=0)) / 10
    allowed = max(share * extent, least) if task.comparison.distance is None else task.comparison.distance
    distances = np.linalg.norm(got.points - right.points, axis=1)
    moved = seen & ~(distances <= allowed)
    if moved.any():
        how_far = f"more than {allowed:.3g}, up to {distances[moved].max():.3g}"
        return f"has {moved.sum()} of {seen.sum()} keypoints off by {how_far}"
    lost = right.confident(task.comparison, slack) & ~got.confident(task.comparison, -slack)
    if lost.any() or invented.any():
        return f"loses {lost.sum()} of {seen.sum()} confident keypoints, and has {invented.sum()} others"
    return None


def decode(outputs: Mapping[str, Tensor], lead: str, comparison: Comparison) -> Keypoints:
    tensor = outputs[lead]
    if tensor.ndim < 2 or tensor.dtype.kind not in "iuf":
        raise CannotTell(f"has shape {describe_shape(tensor.shape)}, and holds no keypoints")
    if comparison.y is not None:
        across, down = (
            each.reshape(-1, each.shape[-1]) for each in (tensor, np.atleast_1d(outputs[comparison.y]))
        )
        if len(across) != len(down):
            raise CannotTell(f"has {len(across)} keypoints, and '{comparison.y}' has {len(down)}")
        points = np.stack([across.argmax(1), down.argmax(1)], 1)
        return Keypoints(
            points * 1.0, np.minimum(across.max(1), down.max(1)), (down.shape[1], across.shape[1])
        )
    if comparison.heatmaps:
        height, width = tensor.shape[-2:]
        maps = tensor.reshape(-1, height * width)
        return Keypoints(
            np.stack(np.divmod(maps.argmax(1), width)[::-1], 1) * 1.0, maps.max(1), (height, width)
        )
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
    return Keypoints(table[:, [columns.index("x"), columns.index("y")]], scores)
