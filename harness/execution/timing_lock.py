"""Keeping the machine quiet while a cell is timed, across every run that shares the cache."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.files import POLL_S, try_lock

PATIENCE_S = 120.0
"""For a whole run, so that a suspended neighbour can't hold it up for ever."""


class TimingLock:
    def __init__(self, locks: Path, while_waiting: Callable[[], None]) -> None:
        self._gate = locks / "timing-gate"
        self._machine = locks / "machine"
        self._while_waiting = while_waiting
        self._patience_s = PATIENCE_S

    @contextmanager
    def hold(self, *, alone: bool) -> Iterator[bool]:
        """Yields whether the machine was had as asked."""
        with ExitStack() as held:
            # The gate stops new work while a timer waits, which would otherwise never get its turn.
            with ExitStack() as gate:
                self._take(self._gate, alone, gate)
                granted = self._take(self._machine, alone, held)
            yield granted

    def _take(self, path: Path, alone: bool, stack: ExitStack) -> bool:
        while (file := try_lock(path, shared=not alone)) is None:
            if self._patience_s <= 0:
                return False
            self._while_waiting()
            time.sleep(POLL_S)
            self._patience_s -= POLL_S
        stack.enter_context(file)
        return True
