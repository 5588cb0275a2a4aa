"""The time limit of one step of a diagnosis."""

from __future__ import annotations

import time
from dataclasses import replace

from harness.domain.case import Case

LEAST_STEP_S = 2.0
HANGS_PER_BUDGET = 30


class OutOfTime(Exception):
    """The budget is used up."""


class Budget:
    """A deadline. With `expects_hangs`, each try gets only a small share, since many will use all of it."""

    def __init__(self, seconds: float, expects_hangs: bool = False) -> None:
        self.seconds = seconds
        self._expects_hangs = expects_hangs
        self._deadline = time.monotonic() + seconds

    @property
    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def check(self) -> None:
        """Raise OutOfTime if the deadline has passed."""
        if self.left_s <= 0:
            raise OutOfTime

    def limited(self, case: Case, may_hang: bool = True) -> Case:
        """Return the case with a timeout that the budget can afford. Raise OutOfTime."""
        self.check()
        affordable = self.seconds / HANGS_PER_BUDGET if self._expects_hangs and may_hang else self.left_s
        timeout_s = min(case.spec.timeout_s, max(affordable, LEAST_STEP_S))
        return replace(case, spec=replace(case.spec, timeout_s=timeout_s))
