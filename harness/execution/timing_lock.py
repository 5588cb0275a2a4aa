"""The lock that keeps other work off the machine while a cell is timed."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.files import POLL_S, try_lock

MAX_WAIT_S = 120.0
"""A run waits this long in all, so that a suspended run can't hold up the others for ever."""


class TimingLock:
    """A readers-writer lock among all the runs that share a cache. Timing is its only exclusive holder."""

    def __init__(self, locks: Path, while_waiting: Callable[[], None]) -> None:
        self._gate = locks / "timing-gate"
        self._machine = locks / "machine"
        self._while_waiting = while_waiting
        self._wait_left_s = MAX_WAIT_S

    @contextmanager
    def hold(self, *, alone: bool) -> Iterator[bool]:
        """Hold the lock, exclusively if `alone`. Yield False if the wait ran out before it was granted."""
        with ExitStack() as held:
            # The gate stops new work while a timed job waits, which would otherwise never get its turn.
            with ExitStack() as gate:
                self._take(self._gate, alone, gate)
                granted = self._take(self._machine, alone, held)
            yield granted

    def _take(self, path: Path, alone: bool, stack: ExitStack) -> bool:
        while (file := try_lock(path, shared=not alone)) is None:
            if self._wait_left_s <= 0:
                return False
            self._while_waiting()
            time.sleep(POLL_S)
            self._wait_left_s -= POLL_S
        stack.enter_context(file)
        return True
