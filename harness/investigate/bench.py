"""Where an investigation runs its cells: one case, its reference, and any release or config of it."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from harness.cases.cache import CaseCache
from harness.domain.case import Case, Reference
from harness.domain.format_matching import in_format, model_for
from harness.domain.job import Outcome, Purpose
from harness.domain.plan import Cell
from harness.domain.progress import Progress
from harness.domain.results import CellResult, Failure
from harness.domain.sources import files_of
from harness.engine import recording
from harness.engine.benchmark import Benchmark
from harness.engine.check import Checked, check_cell, with_evidence
from harness.engine.dispatch import threads
from harness.engine.keys import case_key, cell_key, is_reusable
from harness.engine.latency import can_be_timed
from harness.engine.reference import ReferenceResolver
from harness.engine.run import header_for
from harness.errors import Unavailable
from harness.execution.local import Backend, import_ahead
from harness.judge.verdict import Verdict
from harness.matrix.series import Series
from harness.store.reader import run_folders, stored_cell
from harness.store.writer import RunWriter, new_run_folder

INVESTIGATIONS = "investigations"
"""Apart from the runs, so that the newest run is never one of these."""
RUNS_SEARCHED = 30
Result = TypeVar("Result")


@dataclass(frozen=True)
class Subject:
    """A model with its inputs, and the values held to be right."""

    case: Case
    reference: Reference


class Bench:
    def __init__(
        self,
        series: Series,
        case: Case,
        backend: Backend,
        open_writer: Callable[[], RunWriter],
        progress: Progress,
        earlier: Sequence[Path],
        jobs: int,
        machine: str | None,
    ) -> None:
        self._machine = machine
        self.hashes = dict(case.hashes)
        self.series = series
        self.framework = series.block.framework
        self.backend = backend
        self.progress = progress
        self._open_writer = open_writer
        self.references = ReferenceResolver(series.plan, backend, series.source)
        self._case = case
        self._earlier = earlier
        self._jobs = jobs
        self._stored: dict[str, CellResult] = {}

    @cached_property
    def writer(self) -> RunWriter:
        """Opened at first use, so that bad input leaves no folder."""
        return self._open_writer()

    @cached_property
    def subject(self) -> Subject:
        model = model_for(self._case, self.framework.formats, self.series.settings)
        return Subject(*in_format(self._case, self._reference, model))

    @cached_property
    def _reference(self) -> Reference:
        reference = self.references.reference(self._case)
        self.backend.stop_idle()
        return reference

    @cached_property
    def _case_key(self) -> str:
        return case_key(self._case, self._reference, self.backend.host)

    @property
    def user_files(self) -> list[Path]:
        sets, model = self._case.spec.input_sets, self._case.model
        tensors = [
            path for each in sets for source in (each.inputs, each.expected) for path in files_of(source)
        ]
        return [model.path, *model.weights, *self._case.spec.files, *tensors]

    @property
    def notes(self) -> list[str]:
        case, reference = self.subject.case, self.subject.reference
        unknown = [output.name for output in case.model.outputs if output.name not in reference.outputs]
        left_out = [f"{', '.join(unknown)} can't be judged, so only the other outputs count"]
        return [*case.notes, *(left_out if unknown and reference.outputs else [])]

    def narrow(self, input_set: int) -> None:
        """From here on, only this one of the case's input sets is run."""
        case, reference = self.subject.case, self.subject.reference
        chosen = (case, *case.further_sets)[input_set], (reference, *reference.further_sets)[input_set]
        self.subject = Subject(replace(chosen[0], further_sets=()), replace(chosen[1], further_sets=()))

    def placed(self, cell: Cell) -> Cell:
        """In a fleet, every release of the series goes to one kind of machine."""
        return self.backend.placed(replace(cell, machine=cell.machine or self._machine))

    def new_folder(self) -> Path:
        folder = self.backend.scratch / uuid.uuid4().hex
        folder.mkdir()
        return folder

    def _can_run(self, cell: Cell) -> bool:
        return self.backend.obstacle(self.placed(cell), self._case) is None

    def first_checks(self, cells: Sequence[Cell]) -> list[CellResult]:
        """Side by side, and stored. An earlier run's cell serves if its key still holds."""
        _ = self.writer
        if any(self._can_run(cell) for cell in cells):
            import_ahead(cells, [self._case.spec])
            _ = self._case_key, self.subject
        with threads(self._jobs, self.backend.stop) as executor:
            return list(executor.map(self._first_check, cells))

    def entrant(self, cell: Cell, result: CellResult) -> Benchmark | None:
        """None if it can't be timed."""
        with suppress(Unavailable):
            if can_be_timed(result):
                executor = self.backend.timing_executor(self.placed(cell))
                return Benchmark(cell, result, executor, self.subject.case, self.subject.reference)
        return None

    def check(self, cell: Cell, subject: Subject | None = None, purpose: Purpose = "repeat") -> CellResult:
        """In a fresh process, and not stored."""
        return self.examine(cell, subject, lambda checked: _on_what_is_known(checked.result), purpose)

    def examine(
        self,
        cell: Cell,
        subject: Subject | None,
        read: Callable[[Checked], Result],
        purpose: Purpose = "repeat",
    ) -> Result:
        """For a caller that needs the log or the tensors, which last only while `read` runs."""
        cell = self.placed(cell)
        try:
            if failure := self.backend.obstacle(cell, subject.case if subject else self._case):
                checked = self._failed(cell, failure)
            else:
                subject = subject or self.subject
                executor = self.backend.executor_for(cell)
                checked = check_cell(cell, subject.case, subject.reference, executor, purpose)
        except Unavailable as error:
            checked = self._failed(cell, recording.failure_from(error))
        try:
            return read(checked)
        finally:
            checked.outcome.discard()

    def stop_idle(self, cell: Cell) -> None:
        self.backend.rest_after(self.placed(cell))

    def _first_check(self, cell: Cell) -> CellResult:
        if cell.id in self._stored:
            return self._stored[cell.id]
        key = None
        if self._can_run(cell):
            with suppress(Unavailable):
                key = cell_key(cell, self._case_key, self.backend.executor_for(self.placed(cell)).fingerprint)

        def store(checked: Checked) -> CellResult:
            result, files = with_evidence(checked)
            return self.writer.add(result.model_copy(update={"key": key}), files)

        result = self._reused(cell, key) or self.examine(cell, None, store)
        result = self._stored[cell.id] = _on_what_is_known(result)
        self.stop_idle(cell)
        self.progress.advance(result)
        return result

    def _reused(self, cell: Cell, key: str | None) -> CellResult | None:
        for folder in self._earlier if key else ():
            stored = stored_cell(folder, cell.id)
            if stored is not None and stored.key == key and is_reusable(stored):
                self.progress.say(f"reusing {cell.id} from {folder.name}")
                stored = stored.model_copy(update={"machine": self.placed(cell).machine})
                return self.writer.adopt(recording.with_known(stored, cell, ()), folder)
        return None

    def _failed(self, cell: Cell, failure: Failure) -> Checked:
        outcome = Outcome(self.new_folder(), failure.message if "\n" in failure.message else "", failure)
        result = recording.record_failure(cell, failure, self.backend.host_of(cell))
        return Checked(result, outcome, Verdict(result.status), self._case, Reference(""))


def _on_what_is_known(result: CellResult) -> CellResult:
    """An output that no release can be judged on must not hide those that are right in all the others."""
    statuses = {
        output.status for output in result.outputs if output.reason not in ("not-a-tensor", "no-reference")
    }
    is_right = (
        result.status == "unjudged"
        and statuses == {"pass"}
        and result.input_sets.count("unjudged") in (0, len(result.input_sets))
    )
    return result.model_copy(update={"status": "pass", "message": None}) if is_right else result


@contextmanager
def open_bench(
    series: Series,
    backend: Backend,
    results: Path,
    progress: Progress,
    jobs: int | None,
    machine: str | None = None,
) -> Iterator[Bench]:
    # A search has no way to show that two releases ran on different hardware.
    backend.may_change_machines = False
    cases = CaseCache(series.plan, backend.scratch / uuid.uuid4().hex, backend.cache.models, progress)
    cases.check_local()
    case = cases.case(series.case.name)
    earlier = [*run_folders(results / INVESTIGATIONS)[:RUNS_SEARCHED], *run_folders(results)[:RUNS_SEARCHED]]
    header = header_for(replace(series.plan, cells=()), cases, backend)
    with ExitStack() as stack:

        def open_writer() -> RunWriter:
            return stack.enter_context(closing(RunWriter(new_run_folder(results / INVESTIGATIONS), header)))

        bench = Bench(
            series, case, backend, open_writer, progress, earlier, jobs or backend.capacity, machine
        )
        yield bench
        bench.writer.finish()
