"""The lock that keeps other work off the machine while a cell is timed."""

from __future__ import annotations

import threading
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
        self._guard = threading.Lock()
        self._counted_until = 0.0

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
            started = time.monotonic()
            time.sleep(POLL_S)
            self._count_wait(started)
        stack.enter_context(file)
        return True

    def _count_wait(self, started: float) -> None:
        """Charge one sleep to the run. Time in which several threads waited counts once."""
        with self._guard:
            self._wait_left_s -= max(0.0, started + POLL_S - max(started, self._counted_until))
            self._counted_until = max(self._counted_until, started + POLL_S)
