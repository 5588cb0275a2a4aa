"""The order in which a plan's cells are checked and timed."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

from harness.domain.plan import Cell, ContainerSpec, EnvironmentSpec
from harness.engine.benchmark import SECONDS_FOR_A_CELL, can_be_timed
from harness.engine.dispatch import Batch, Dispatcher
from harness.engine.latency import time_case
from harness.engine.session import Session
from harness.errors import Unavailable
from harness.judge.support import lost_support

MOST_PREFETCHED = 32
"""The most references that are looked for before a cell asks for them."""
LONGEST_DEFAULT_TIMING_S = 600.0


class Scheduler:
    """Hands each cell of a plan to a session. Results stay on disk, so memory does not grow with the plan."""

    def __init__(self, session: Session, will_time: bool) -> None:
        self._session = session
        self._backend = session.backend
        self._plan = session.plan
        self._will_time = will_time
        self._guard = threading.Lock()
        self._cells_left = Counter(cell.case for cell in self._plan.cells)
        self._cases_with_unsupported: set[str] = set()
        self._cases_to_time: set[str] = set()
        self._timeable_cells: Counter[str] = Counter()

    def check_all(self, jobs: int) -> None:
        """Check every cell, `jobs` at a time, while downloads and builds go on beside them."""
        session, plan = self._session, self._plan
        session.progress.begin("checking", len(plan.cells))
        session.import_ahead(plan.cells)
        remote = dict.fromkeys(name for name, spec in plan.cases.items() if spec.addresses)
        groups: dict[tuple[EnvironmentSpec, str | None], list[Cell]] = defaultdict(list)
        for cell in plan.cells:
            groups[cell.environment, cell.machine].append(cell)
        for cells in groups.values():
            # Cells that share variables go together, because each set of variables needs its own import.
            cells.sort(key=lambda cell: (cell.case in remote, sorted(cell.settings.get("env", {}).items())))
        first_cases = dict.fromkeys(c.case for cells in groups.values() for c in cells[:MOST_PREFETCHED])
        prefetches = [
            partial(self._prefetch_reference, name)
            for name in list(first_cases)[:MOST_PREFETCHED]
            if name not in remote
        ]
        downloads = [partial(self._download, name) for name in remote]
        Dispatcher(list(map(self._batch, groups.values())), prefetches).run(
            jobs, downloads, self._backend.stop
        )
        self._backend.stop_idle()
        for cells in self._by_case(self._cases_with_unsupported):
            by_id = {cell.id: cell for cell in cells}
            for result in lost_support(map(session.writer.stored, by_id)):
                session.update(by_id[result.id], result, {})

    def time_all(self, seconds: float | None) -> None:
        """Time the cells, one process at a time. The budget that one case does not need goes to the next."""
        session, left = self._session, sum(self._timeable_cells[name] for name in self._cases_to_time)
        deadline = time.monotonic() + (seconds or min(left * SECONDS_FOR_A_CELL, LONGEST_DEFAULT_TIMING_S))
        session.progress.begin("timing", left)
        for cells in self._by_case(self._cases_to_time):
            count = self._timeable_cells[cells[0].case]
            checked = [
                (cell, result) for cell in cells if can_be_timed(result := session.writer.stored(cell.id))
            ]
            time_case(session, checked, (deadline - time.monotonic()) * count / left)
            session.release(cells[0].case)
            left -= count

    def _by_case(self, names: set[str]) -> list[list[Cell]]:
        groups = defaultdict(list)
        for cell in self._plan.cells:
            if cell.case in names:
                groups[cell.case].append(cell)
        return list(groups.values())

    def _batch(self, cells: list[Cell]) -> Batch:
        def build() -> None:
            if runnable := next(filter(self._session.may_run, cells), None):
                self._backend.build(runnable)

        tasks = (partial(self._check, cell) for cell in cells)
        # In one container, cells would use up each other's memory limit.
        can_be_shared = not isinstance(cells[0].environment, ContainerSpec)
        return Batch(build, tasks, len(cells), partial(self._backend.stop_idle_for, cells[0]), can_be_shared)

    def _download(self, name: str) -> None:
        # A download that fails for now is recorded by the case's cells, and the other cases go on.
        with suppress(Unavailable):
            self._session.cases.get(name)

    def _prefetch_reference(self, name: str) -> None:
        cells = (cell for cell in self._plan.cells if cell.case == name)
        # Whatever goes wrong is met again by the cells, which record it.
        with suppress(Exception):
            if self._session.cases.peek(name) and any(map(self._session.may_run, cells)):
                self._session.subject(name)

    def _check(self, cell: Cell) -> None:
        result = self._session.check(cell)
        with self._guard:
            self._cells_left[cell.case] -= 1
            if result.lack is not None:
                self._cases_with_unsupported.add(cell.case)
            if self._will_time and can_be_timed(result):
                self._timeable_cells[cell.case] += 1
                if result.latency is None:
                    self._cases_to_time.add(cell.case)
            is_done = not self._cells_left[cell.case] and cell.case not in self._cases_to_time
        if is_done:
            self._session.release(cell.case)
        self._session.progress.advance(result)
