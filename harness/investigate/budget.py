"""Keeping a search to its time."""

from __future__ import annotations

import time
from dataclasses import replace

from harness.domain.case import Case

LEAST_STEP_S = 2.0
HANGS_PER_BUDGET = 30


class OutOfTime(Exception):
    pass


class Budget:
    def __init__(self, seconds: float, expects_hangs: bool = False) -> None:
        self.seconds = seconds
        self._expects_hangs = expects_hangs
        self._deadline = time.monotonic() + seconds

    @property
    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def check(self) -> None:
        if self.left_s <= 0:
            raise OutOfTime

    def limited(self, case: Case, may_hang: bool = True) -> Case:
        """With a timeout that the budget can afford. Raises OutOfTime."""
        self.check()
        affordable = self.seconds / HANGS_PER_BUDGET if self._expects_hangs and may_hang else self.left_s
        timeout_s = min(case.spec.timeout_s, max(affordable, LEAST_STEP_S))
        return replace(case, spec=replace(case.spec, timeout_s=timeout_s))
