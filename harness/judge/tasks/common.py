"""The argument that every task comparison takes, and the exception that any of them may raise."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from harness.domain.case import Tensor, describe_shape
from harness.domain.sources import Comparison
from harness.domain.status import PRECISIONS
from harness.judge.tolerance import CHUNK, Context


class CannotTell(Exception):
    """The comparison does not fit the reference, or has nothing to compare. The message says which."""


@dataclass(frozen=True)
class Task:
    """The outputs that are judged together. A comparison takes one, and returns what is wrong or None."""

    lead: str
    """The output that the comparison is set on."""
    comparison: Comparison
    actual: Mapping[str, Tensor]
    expected: Mapping[str, Tensor]
    context: Context
    leeway: float = 1.0
    """How far each default goes from its value at f32 (0) to its value at the context's precision (1)."""

    @property
    def pair(self) -> tuple[Tensor, Tensor]:
        """Return the lead output's actual and expected tensors."""
        return self.actual[self.lead], self.expected[self.lead]

    def default(self, given: float | None, by_precision: tuple[float, float, float, float, float]) -> float:
        """Return `given`, or else the default for the precision, from those for f32, TF32, f16, bf16 and
        int8.
        """
        widest = by_precision[PRECISIONS.index(self.context.precision)]
        return by_precision[0] + self.leeway * (widest - by_precision[0]) if given is None else given

    def rows(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield batches of actual and expected vectors, taken along the comparison's axis."""
        actual, expected = (np.moveaxis(np.atleast_1d(each), self.axis(), -1) for each in self.pair)
        actual, expected = (each.reshape(-1, each.shape[-1]) for each in (actual, expected))
        step = max(1, CHUNK // expected.shape[-1])
        for start in range(0, len(expected), step):
            yield actual[start : start + step], expected[start : start + step]

    def axis(self) -> int:
        """Return the axis that the user gave, or else the last one that is longer than 1.

        A classifier's output may end in 1 x 1, so the very last axis would be a poor default.
        """
        axis, shape = self.comparison.axis, self.pair[1].shape or (1,)
        if axis is None:
            return max((position for position, length in enumerate(shape) if length > 1), default=0)
        if not -len(shape) <= axis < len(shape) or shape[axis] < 2:
            raise CannotTell(f"has shape {describe_shape(shape)}, with nothing along axis {axis}")
        return axis
