"""Keeping every job busy: environments are built ahead, and a large one is shared among the jobs."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass

Task = Callable[[], object]
WORTH_AN_IMPORT = 8
"""The cells that must be left for each job, before another joins in."""


@dataclass(eq=False)
class Batch:
    """The cells of one environment."""

    build: Task
    cells: Iterator[Task]
    left: int
    stop_idle: Task
    can_be_shared: bool
    is_built: bool = False
    jobs: int = 0


@contextmanager
def threads(count: int, on_failure: Task) -> Iterator[ThreadPoolExecutor]:
    """`on_failure` must end whatever the threads are waiting for."""
    with ThreadPoolExecutor(count) as executor:
        try:
            yield executor
        except BaseException:
            executor.shutdown(wait=False, cancel_futures=True)
            on_failure()
            raise


class Dispatcher:
    def __init__(self, batches: Sequence[Batch], errands: Iterable[Task]) -> None:
        """An errand is work that some cell will need, for a job that has nothing else to do."""
        self._batches = list(batches)
        self._errands = deque(errands)
        self._changed = threading.Condition()

    def run(self, jobs: int, downloads: Iterable[Task], stop: Task) -> None:
        def give_up() -> None:
            with self._changed:
                self._batches.clear()
                self._changed.notify_all()
            stop()

        with (
            threads(jobs, give_up) as fetchers,
            threads(jobs, give_up) as builders,
            threads(jobs, give_up) as checkers,
        ):
            futures: list[Future[object]] = [fetchers.submit(each) for each in downloads]
            futures += [builders.submit(self._build, batch) for batch in self._batches]
            futures += [checkers.submit(self._work) for _ in range(jobs)]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()

    def _build(self, batch: Batch) -> None:
        batch.build()
        with self._changed:
            batch.is_built = True
            self._changed.notify_all()

    def _work(self) -> None:
        while (work := self._next()) is not None:
            if isinstance(work, Batch):
                self._drain(work)
            else:
                work()

    def _next(self) -> Batch | Task | None:
        with self._changed:
            while waiting := [batch for batch in self._batches if batch.left]:
                ready = [batch for batch in waiting if batch.is_built and _has_room(batch)]
                if ready:
                    batch = min(ready, key=lambda each: each.jobs)
                    batch.jobs += 1
                    return batch
                if self._errands:
                    return self._errands.popleft()
                if all(batch.is_built for batch in waiting):
                    break
                self._changed.wait()
        return None

    def _drain(self, batch: Batch) -> None:
        while True:
            with self._changed:
                if not batch.left or not self._batches:
                    batch.jobs -= 1
                    is_last = batch.jobs == 0
                    break
                batch.left -= 1
                cell = next(batch.cells)
            cell()
        if is_last:
            batch.stop_idle()


def _has_room(batch: Batch) -> bool:
    return batch.jobs == 0 or (batch.can_be_shared and batch.left >= WORTH_AN_IMPORT * batch.jobs)
