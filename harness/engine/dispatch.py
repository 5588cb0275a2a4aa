"""Keeping every thread busy: environments are built ahead, and a large one is shared among threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass

Task = Callable[[], object]
CELLS_WORTH_AN_IMPORT = 8
"""Another thread joins a batch only if this many cells are left for each one that works on it."""


@dataclass(eq=False)
class Batch:
    """The cells of one environment, with the tasks that build it and that stop its workers afterwards."""

    build: Task
    cells: Iterator[Task]
    left: int
    stop_idle: Task
    can_be_shared: bool
    is_built: bool = False
    jobs: int = 0


@contextmanager
def thread_pool(count: int, on_failure: Task) -> Iterator[ThreadPoolExecutor]:
    """Open a thread pool that stops at the first error. `on_failure` must end what its threads wait for."""
    with ThreadPoolExecutor(count) as pool:
        try:
            yield pool
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            on_failure()
            raise


class Dispatcher:
    """Runs batches of cells on a fixed number of threads."""

    def __init__(self, batches: Sequence[Batch], idle_tasks: Iterable[Task]) -> None:
        """`idle_tasks` is work that some cell will need, for a thread that has nothing else to do."""
        self._batches = list(batches)
        self._idle_tasks = deque(idle_tasks)
        self._changed = threading.Condition()

    def run(self, jobs: int, downloads: Iterable[Task], stop: Task) -> None:
        """Run downloads, builds and cells side by side, `jobs` of each at a time. An error calls `stop`."""

        def give_up() -> None:
            with self._changed:
                self._batches.clear()
                self._changed.notify_all()
            stop()

        with (
            thread_pool(jobs, give_up) as fetchers,
            thread_pool(jobs, give_up) as builders,
            thread_pool(jobs, give_up) as checkers,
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
                if self._idle_tasks:
                    return self._idle_tasks.popleft()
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
    return batch.jobs == 0 or (batch.can_be_shared and batch.left >= CELLS_WORTH_AN_IMPORT * batch.jobs)
