"""One run, from its plan to its folder."""

from __future__ import annotations

import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.cases.cache import CaseCache
from harness.domain.case import Case, Reference
from harness.domain.machines import machine_key
from harness.domain.plan import Cell, ContainerSpec, EnvironmentSpec, Plan
from harness.domain.progress import Progress
from harness.domain.results import CellResult, Failure
from harness.engine import recording
from harness.engine.benchmark import SECONDS_FOR_A_CELL, Benchmark
from harness.engine.check import as_cell_sees, check_cell, with_evidence
from harness.engine.dispatch import Batch, Dispatcher
from harness.engine.keys import case_key, cell_key, is_reusable
from harness.engine.latency import LONGEST_DEFAULT_S, can_be_timed, time_case
from harness.engine.reference import ReferenceResolver
from harness.envs.processes import Cancelled
from harness.errors import Aborted, BadInput, Unavailable
from harness.execution.local import Backend, import_ahead
from harness.judge.support import lost_support
from harness.store.reader import stored_cell
from harness.store.writer import RunWriter

MOST_AHEAD = 32


class Runner:
    """Results are kept on disk and not here, so that memory does not grow with the cells."""

    def __init__(
        self,
        plan: Plan,
        cases: CaseCache,
        backend: Backend,
        references: ReferenceResolver,
        writer: RunWriter,
        progress: Progress,
        earlier: Path | None,
    ) -> None:
        self._plan = plan
        self._cases = cases
        self._backend = backend
        self._references = references
        self._writer = writer
        self._progress = progress
        self._earlier = earlier
        self._guard = threading.Lock()
        self._cells_left = Counter(cell.case for cell in plan.cells)
        self._lacking: set[str] = set()
        self._untimed: set[str] = set()
        self._timeable: Counter[str] = Counter()
        self._will_time = False

    def check(self, jobs: int, will_time: bool) -> None:
        """Correctness, with downloads, builds and cells side by side."""
        self._will_time = will_time
        self._progress.begin("checking", len(self._plan.cells))
        import_ahead(self._plan.cells, self._plan.cases.values())
        remote = dict.fromkeys(name for name, spec in self._plan.cases.items() if spec.addresses)
        groups: dict[tuple[EnvironmentSpec, str | None], list[Cell]] = defaultdict(list)
        for cell in self._plan.cells:
            groups[cell.environment, cell.machine].append(cell)
        for cells in groups.values():
            # Those that share variables go together, since each set needs an import.
            cells.sort(key=lambda cell: (cell.case in remote, sorted(cell.settings.get("env", {}).items())))
        firsts = list(dict.fromkeys(cell.case for cells in groups.values() for cell in cells[:MOST_AHEAD]))
        errands = [partial(self._refer_ahead, name) for name in firsts[:MOST_AHEAD] if name not in remote]
        Dispatcher(list(map(self._batch, groups.values())), errands).run(
            jobs, [partial(self._cases.case, name) for name in remote], self._backend.stop
        )
        self._backend.stop_idle()
        for cells in self._by_case(self._lacking):
            by_id = {cell.id: cell for cell in cells}
            for result in lost_support(map(self._writer.stored, by_id)):
                self._update(by_id[result.id], result, {})

    def time(self, seconds: float | None) -> None:
        """Latency, one process at a time. What one case does not need of the budget goes to the next."""
        left = sum(self._timeable[name] for name in self._untimed)
        deadline = time.monotonic() + (seconds or min(left * SECONDS_FOR_A_CELL, LONGEST_DEFAULT_S))
        self._progress.begin("timing", left)
        for cells in self._by_case(self._untimed):
            count = self._timeable[cells[0].case]
            entrants = list(self._entrants(cells))
            share_s = (deadline - time.monotonic()) * count / left
            for entrant, result in time_case(entrants, share_s, self._progress.say):
                if entrant.problem is not None:
                    what = "was not timed" if result.latency is None else "could not be timed to the end"
                    self._progress.warn(f"{result.id} {what}: {entrant.problem}")
                files = entrant.evidence if entrant.result.latency else entrant.files()
                self._progress.advance(self._update(entrant.cell, result, files))
            self._cases.release(cells[0].case)
            left -= count

    def _by_case(self, names: set[str]) -> list[list[Cell]]:
        groups = defaultdict(list)
        for cell in self._plan.cells:
            if cell.case in names:
                groups[cell.case].append(cell)
        return list(groups.values())

    def _entrants(self, cells: list[Cell]) -> Iterator[Benchmark]:
        for cell in cells:
            if can_be_timed(result := self._writer.stored(cell.id)):
                seen = as_cell_sees(cell, self._cases.case(cell.case), self._reference(cell.case)[0])
                try:
                    executor = self._backend.timing_executor(
                        replace(cell, machine=cell.machine and result.machine)
                    )
                    if result.environment and executor.info.packages != result.environment.packages:
                        raise Unavailable(f"{executor.host.name} has other packages than it was checked with")
                    yield Benchmark(cell, result, executor, *seen)
                except Unavailable as error:
                    self._progress.warn(f"{cell.id} was not timed: {error.cause}")

    def _batch(self, cells: list[Cell]) -> Batch:
        def build() -> None:
            if runnable := next((cell for cell in cells if self._may_run(cell)), None):
                self._backend.build(runnable)

        spec = cells[0].environment
        tasks = (partial(self._settle, cell) for cell in cells)
        # In one container, cells would use up each other's memory limit.
        can_be_shared = not isinstance(spec, ContainerSpec)
        return Batch(build, tasks, len(cells), partial(self._backend.rest_after, cells[0]), can_be_shared)

    def _may_run(self, cell: Cell) -> bool:
        """As far as is known without waiting for its case."""
        return self._backend.obstacle(cell, self._cases.peek(cell.case)) is None

    def _refer_ahead(self, name: str) -> None:
        # Whatever goes wrong is met again by the cells, which record it.
        with suppress(Exception):
            if self._cases.peek(name) and any(self._may_run(c) for c in self._plan.cells if c.case == name):
                self._reference(name)

    def _reference(self, name: str) -> tuple[Reference, str]:
        def find(case: Case) -> tuple[Reference, str]:
            reference = self._references.reference(case)
            return reference, case_key(case, reference, self._backend.host)

        return self._cases.reference(name, find)

    def _settle(self, cell: Cell) -> None:
        result = self._result_of(cell)
        with self._guard:
            self._cells_left[cell.case] -= 1
            if result.lack is not None:
                self._lacking.add(cell.case)
            if self._will_time and can_be_timed(result):
                self._timeable[cell.case] += 1
                if result.latency is None:
                    self._untimed.add(cell.case)
            is_done = not self._cells_left[cell.case] and cell.case not in self._untimed
        if is_done:
            self._cases.release(cell.case)
        self._progress.advance(result)

    def _result_of(self, cell: Cell) -> CellResult:
        try:
            case = self._cases.case(cell.case)
        except BadInput as error:
            if not self._plan.cases[cell.case].is_found:
                raise
            return self._fail(cell, Failure(kind="unavailable", stage="inputs", message=error.cause))
        try:
            obstacle = self._backend.obstacle(cell, case)
            return self._fail(cell, obstacle) if obstacle else self._check(cell, case)
        except Unavailable as error:
            return self._fail(cell, recording.failure_from(error))
        except (Cancelled, Aborted, OSError):
            raise
        except Exception as error:
            # A fault of our own costs one cell too, and is blamed on nobody else.
            message = f"infermatrix itself failed, please report it: {error!r}\n{traceback.format_exc()}"
            return self._fail(cell, Failure(kind="unavailable", stage="judge", message=message))

    def _check(self, cell: Cell, case: Case) -> CellResult:
        executor = self._backend.executor_for(cell)
        reference, shared_key = self._reference(cell.case)
        key = cell_key(cell, shared_key, executor.fingerprint)
        earlier = self._earlier and stored_cell(self._earlier, cell.id)
        if self._earlier and earlier and earlier.key == key and is_reusable(earlier):
            result = recording.with_known(earlier, cell, self._plan.known)
            # A verdict on speed holds only beside the cell that it was measured against.
            speeds = (earlier.latency.versus_previous, earlier.latency.versus_cpu) if earlier.latency else ()
            holds = all(self._writer.is_planned(each.against) for each in speeds if each)
            changes: dict[str, object] = {
                "requested": cell.requested,
                "latency": earlier.latency if holds else None,
            }
            changes["machine"] = cell.machine and machine_key(executor.host)
            return self._writer.adopt(result.model_copy(update=changes), self._earlier)
        checked = check_cell(cell, case, reference, executor)
        result, files = with_evidence(checked)
        result = self._add(cell, result.model_copy(update={"key": key}), files)
        checked.outcome.discard()
        return result

    def _fail(self, cell: Cell, failure: Failure) -> CellResult:
        log = {"log.txt": failure.message} if "\n" in failure.message else {}
        return self._add(cell, recording.record_failure(cell, failure, self._backend.host_of(cell)), log)

    def _add(self, cell: Cell, result: CellResult, files: Mapping[str, str | Path]) -> CellResult:
        return self._writer.add(recording.with_known(result, cell, self._plan.known), files)

    def _update(self, cell: Cell, result: CellResult, files: Mapping[str, str | Path]) -> CellResult:
        return self._writer.update(recording.with_known(result, cell, self._plan.known), files)
