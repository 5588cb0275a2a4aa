"""What the comparisons share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor, describe_shape
from harness.domain.sources import Comparison
from harness.domain.status import PRECISIONS
from harness.judge.tolerance import CHUNK, Context


class CannotTell(Exception):
    """The comparison does not fit the reference, or has nothing to compare. Its text says which."""


@dataclass(frozen=True)
class Task:
    """Each comparison takes one, and returns what is wrong, or None."""

    lead: str
    comparison: Comparison
    actual: Mapping[str, Tensor]
    expected: Mapping[str, Tensor]
    context: Context

    @property
    def pair(self) -> tuple[Tensor, Tensor]:
        return self.actual[self.lead], self.expected[self.lead]

    def default(self, given: float | None, by_precision: tuple[float, float, float, float, float]) -> float:
        """For f32, TF32, f16, bf16 and int8."""
        return by_precision[PRECISIONS.index(self.context.precision)] if given is None else given

    def rows(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Both sides as vectors along the comparison's axis, some at a time."""
        actual, expected = (np.moveaxis(np.atleast_1d(each), self.axis(), -1) for each in self.pair)
        actual, expected = (each.reshape(-1, each.shape[-1]) for each in (actual, expected))
        step = max(1, CHUNK // expected.shape[-1])
        for start in range(0, len(expected), step):
            yield actual[start : start + step], expected[start : start + step]

    def axis(self) -> int:
        """Unless one is given, the last that has a length: a classifier's may be followed by 1 x 1."""
        axis, shape = self.comparison.axis, self.pair[1].shape or (1,)
        if axis is None:
            return max((position for position, length in enumerate(shape) if length > 1), default=0)
        if not -len(shape) <= axis < len(shape) or shape[axis] < 2:
            raise CannotTell(f"has shape {describe_shape(shape)}, with nothing along axis {axis}")
        return axis
