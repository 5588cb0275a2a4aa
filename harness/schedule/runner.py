"""One run, from its plan to its folder."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path

from harness.domain.case import Case, Reference
from harness.domain.outcome import job_for
from harness.domain.plan import Cell, EnvironmentSpec, Plan
from harness.domain.results import CellResult, Failure, Run
from harness.domain.status import RAN_ON_DEVICE
from harness.envs.processes import Cancelled
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.judge.second_look import second_look
from harness.judge.support import lost_support
from harness.judge.verdict import Verdict, judge_failure
from harness.schedule import recording
from harness.schedule.checking import Checked, as_cell_sees, check_cell
from harness.schedule.evidence import with_evidence
from harness.schedule.keys import case_key, cell_key, is_reusable
from harness.schedule.lab import Lab, import_ahead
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
        self._reusable = {cell.id: cell for cell in earlier.cells if is_reusable(cell)} if earlier else {}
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
        import_ahead(runnable, self._cases.values())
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
        checked = check_cell(cell, case, reference, station)
        result, files = with_evidence(checked)
        self._add(cell, result.model_copy(update={"key": key}), files)
        checked.outcome.discard()

    def _time_cell(self, cell: Cell, station: Station) -> None:
        result = self._results[cell.id]
        case, reference = as_cell_sees(cell, self._cases[cell.case], self._references[cell.case].result()[0])
        try:
            with self._lab.quiet.hold(alone=True) as was_alone:
                outcome = station.run_now(job_for(case, cell.device, cell.settings, "time"))
        except Unavailable as error:
            self._progress.warn(f"{cell.id} was not timed: {error}")
            return
        # A race that hid while the cores were busy may show now.
        timed = judge_with_care(outcome, case, reference, station, cell.settings)
        revised = second_look(result, timed, outcome.failure) if result.input_set == 0 else None
        changes = recording.verdict_fields(revised) if revised else {}
        if outcome.failure is None and timed.status != "fallback":
            changes["latency"] = recording.latency_of(outcome.samples_ms, contended=not was_alone)
        elif revised is None:
            self._progress.warn(f"{cell.id} was not timed: {timed.message}")
        checked = Checked(
            result.model_copy(update=changes), outcome, revised or Verdict("pass"), case, reference
        )
        self._update(cell, *with_evidence(checked, "timing-log.txt"))
        outcome.discard()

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


def _by_environment(cells: Iterable[Cell]) -> list[tuple[EnvironmentSpec, list[Cell]]]:
    """Within each, the cells that share variables are together, since each set needs an import."""
    groups = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: sorted(cell.settings.get("env", {}).items())):
        groups[cell.environment].append(cell)
    return list(groups.items())


def _wants_timing(result: CellResult) -> bool:
    return result.status in RAN_ON_DEVICE and result.runs > 0 and result.latency is None
