"""One run, from its plan to its folder."""

from __future__ import annotations

import importlib
import traceback
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path

from harness.domain.case import Case, Reference
from harness.domain.outcome import Job, Purpose, job_for
from harness.domain.plan import Cell, ContainerSpec, EnvironmentSpec, Plan
from harness.domain.results import CellResult, Failure, Run
from harness.domain.status import RAN_ON_DEVICE
from harness.envs.processes import Cancelled
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.judge.second_look import second_look
from harness.judge.support import lost_support
from harness.judge.verdict import context_for, judge_failure
from harness.schedule import recording
from harness.schedule.keys import case_key, cell_key
from harness.schedule.lab import Lab
from harness.schedule.probing import judge_with_care
from harness.schedule.progress import Progress
from harness.schedule.referee import Referee
from harness.schedule.station import Station
from harness.store.writer import RunWriter


class Runner:
    def __init__(
        self,
        plan: Plan,
        cases: Mapping[str, Case],
        lab: Lab,
        referee: Referee,
        writer: RunWriter,
        progress: Progress,
        earlier: Run | None,
    ) -> None:
        self._plan = plan
        self._cases = cases
        self._lab = lab
        self._referee = referee
        self._writer = writer
        self._progress = progress
        self._earlier_folder = Path(earlier.folder) if earlier else writer.folder
        self._reusable = {cell.id: cell for cell in earlier.cells if _is_reusable(cell)} if earlier else {}
        self._references: dict[str, Future[tuple[Reference, str]]] = {}
        self._results: dict[str, CellResult] = {}

    def check(self, jobs: int) -> None:
        """Correctness, with the environments side by side."""
        self._progress.begin("checking", len(self._plan.cells))
        runnable = []
        for cell in self._plan.cells:
            if obstacle := self._lab.obstacle(cell, self._cases[cell.case]):
                self._record_failure(cell, obstacle)
            else:
                runnable.append(cell)
        _import_ahead(runnable)
        with ThreadPoolExecutor(jobs) as executor:
            try:
                # References go first, so that a cell never waits on one that has no thread.
                for name in dict.fromkeys(cell.case for cell in runnable):
                    self._references[name] = executor.submit(self._reference_and_key, self._cases[name])
                groups = [executor.submit(self._check_group, *group) for group in _by_environment(runnable)]
                for future in wait(groups, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                executor.shutdown(wait=False, cancel_futures=True)
                self._lab.processes.stop()
                raise
        self._lab.rest()
        cells = {cell.id: cell for cell in runnable}
        for result in list(lost_support(self._results.values())):
            self._update(cells[result.id], result, {})

    def time(self) -> None:
        """Latency, one cell at a time, each in a fresh process."""
        cells = [cell for cell in self._plan.cells if _wants_timing(self._results[cell.id])]
        self._progress.begin("timing", len(cells))
        for spec, group in _by_environment(cells):
            station = self._lab.station(spec)
            for cell in group:
                self._time_cell(cell, station)
                self._progress.advance(self._results[cell.id])
            station.rest()

    def _reference_and_key(self, case: Case) -> tuple[Reference, str]:
        reference = self._referee.reference(case)
        return reference, case_key(case, reference, self._lab.host)

    def _check_group(self, spec: EnvironmentSpec, cells: list[Cell]) -> None:
        station = None
        for cell in cells:
            try:
                station = self._lab.station(spec)
                self._check_cell(cell, station)
            except Unavailable as error:
                self._record_failure(
                    cell, Failure(kind="unavailable", stage="environment", message=str(error))
                )
            except (Cancelled, OSError):
                raise
            except Exception as error:
                # A fault of our own costs one cell too, and is blamed on nobody else.
                message = f"infermatrix itself failed, please report it: {error!r}\n{traceback.format_exc()}"
                self._record_failure(cell, Failure(kind="unavailable", stage="judge", message=message))
        if station is not None:
            station.rest()

    def _check_cell(self, cell: Cell, station: Station) -> None:
        case = self._cases[cell.case]
        reference, shared_key = self._references[cell.case].result()
        key = cell_key(cell, shared_key, station.fingerprint)
        if (earlier := self._reusable.get(cell.id)) is not None and earlier.key == key:
            result = recording.with_known(earlier, cell, self._plan.known)
            result = result.model_copy(update={"requested": cell.requested})
            self._finish(self._writer.adopt(result, self._earlier_folder))
            return
        outcome = station.run(self._job(cell, "repeat"))
        verdict = judge_with_care(outcome, case, reference, station)
        result = recording.record(
            cell,
            verdict,
            station.host,
            package=station.package,
            version=station.version,
            environment=station.info,
            reference=reference.description,
            precision=None if outcome.failure else context_for(case, outcome.observation.precision).precision,
            key=key,
            **recording.observed_fields(cell, outcome, station.host),
        )
        self._add(cell, result, recording.attachments(outcome, verdict, reference, "log.txt"))
        outcome.discard()

    def _time_cell(self, cell: Cell, station: Station) -> None:
        result, reference = self._results[cell.id], self._references[cell.case].result()[0]
        try:
            with self._lab.quiet.hold(alone=True) as was_alone:
                outcome = station.run_now(self._job(cell, "time"))
        except Unavailable as error:
            self._progress.warn(f"{cell.id} was not timed: {error}")
            return
        # A race that hid while the cores were busy may show now.
        timed = judge_with_care(outcome, self._cases[cell.case], reference, station)
        revised = second_look(result, timed, outcome.failure)
        changes = recording.verdict_fields(revised) if revised else {}
        if outcome.failure is None and timed.status != "fallback":
            changes["latency"] = recording.latency_of(outcome.samples_ms, contended=not was_alone)
        elif revised is None:
            self._progress.warn(f"{cell.id} was not timed: {timed.message}")
        files = recording.attachments(outcome, revised, reference, "timing-log.txt")
        self._update(cell, result.model_copy(update=changes), files)
        outcome.discard()

    def _job(self, cell: Cell, purpose: Purpose) -> Job:
        return job_for(self._cases[cell.case], cell.device, cell.settings, purpose)

    def _record_failure(self, cell: Cell, failure: Failure) -> None:
        verdict = judge_failure(failure, FRAMEWORKS[cell.framework])
        log = {"log.txt": failure.message} if "\n" in failure.message else {}
        self._add(cell, recording.record(cell, verdict, self._lab.host), log)

    def _add(self, cell: Cell, result: CellResult, files: Mapping[str, str | Path]) -> None:
        self._finish(self._writer.add(recording.with_known(result, cell, self._plan.known), files))

    def _finish(self, result: CellResult) -> None:
        self._results[result.id] = result
        self._progress.advance(result)

    def _update(self, cell: Cell, result: CellResult, files: Mapping[str, str | Path]) -> None:
        self._results[cell.id] = self._writer.update(
            recording.with_known(result, cell, self._plan.known), files
        )


def _import_ahead(cells: Iterable[Cell]) -> None:
    """These load on first use, and two threads that use one at once can get half of it."""
    has_containers = any(isinstance(cell.environment, ContainerSpec) for cell in cells)
    for name in ("numpy.ma", "numpy.random", *(["docker"] if has_containers else [])):
        importlib.import_module(name)


def _by_environment(cells: Iterable[Cell]) -> list[tuple[EnvironmentSpec, list[Cell]]]:
    """Within each, the cells that share variables are together, since each set needs an import."""
    groups = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: sorted(cell.settings.get("env", {}).items())):
        groups[cell.environment].append(cell)
    return list(groups.items())


def _is_reusable(result: CellResult) -> bool:
    """A kill or a missing part may not recur. Lost support depends on other cells, and is judged afresh."""
    is_the_machines = result.status == "unavailable" or result.signal == "SIGKILL"
    return result.key is not None and not is_the_machines and result.lack is None


def _wants_timing(result: CellResult) -> bool:
    return result.status in RAN_ON_DEVICE and result.runs > 0 and result.latency is None
