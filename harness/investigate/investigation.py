"""One series of a matrix, and the session that checks whichever of its cells a search asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from harness.domain.format_matching import in_format, model_for
from harness.domain.investigation import Bisection, Diagnosis
from harness.domain.job import Purpose
from harness.domain.plan import Cell
from harness.domain.results import CellResult
from harness.domain.sources import files_of
from harness.engine.check import Checked, Subject
from harness.engine.dispatch import thread_pool
from harness.engine.session import Session
from harness.execution.base import Backend
from harness.matrix.series import Series
from harness.store.reader import run_folders
from harness.store.writer import RunWriter, new_run_folder

INVESTIGATIONS = "investigations"
"""The subfolder for the cells of searches, so that the newest run is never one of them."""
RUNS_SEARCHED = 30
"""The number of earlier runs, and of earlier searches, in which a result is looked for."""
Found = TypeVar("Found", Bisection, Diagnosis)


class Investigation:
    """What `bisect` and `diagnose` work on: one case, block, device and config, in any release.

    It checks nothing itself. It picks the machine and the input set, and hands each cell to its session.
    """

    def __init__(
        self, session: Session, series: Series, results: Path, jobs: int, machine: str | None
    ) -> None:
        self.session = session
        self.series = series
        self.framework = series.block.framework
        self.backend = session.backend
        self.progress = session.progress
        self.case = session.cases.get(series.case.name)
        self._results = results
        self._jobs = jobs
        self._machine = machine
        self._stored: dict[str, CellResult] = {}
        self._internal_errors: list[str] = []

    @cached_property
    def writer(self) -> RunWriter:
        """The writer of the search's folder. It opens at first use, so that bad input leaves no folder."""
        own = self._results / INVESTIGATIONS
        earlier = [*run_folders(own)[:RUNS_SEARCHED], *run_folders(self._results)[:RUNS_SEARCHED]]
        self.session.start_storing(new_run_folder(own), earlier)
        return self.session.writer

    @cached_property
    def subject(self) -> Subject:
        """The case and its reference, in the model format that the series runs."""
        found = self.session.subject(self.series.case.name)
        self.backend.stop_idle()
        model = model_for(found.case, self.framework.formats, self.series.settings)
        return Subject(*in_format(found.case, found.reference, model))

    @property
    def user_files(self) -> list[Path]:
        """Every file of the user's that the case reads."""
        spec, model = self.case.spec, self.case.model
        sources = [source for each in spec.input_sets for source in (each.inputs, each.expected)]
        return [
            model.path,
            *model.weights,
            *model.originals,
            *spec.files,
            *(path for each in sources for path in files_of(each)),
        ]

    @property
    def notes(self) -> list[str]:
        """What the user should know about the case, such as the outputs that can't be judged."""
        case, reference = self.subject.case, self.subject.reference
        unknown = [output.name for output in case.model.outputs if output.name not in reference.outputs]
        left_out = [f"{', '.join(unknown)} can't be judged, so only the other outputs count"]
        return [*case.notes, *(left_out if unknown and reference.outputs else [])]

    def keep_input_set(self, position: int) -> None:
        """From here on, run only this one of the case's input sets."""
        self.subject = self.subject.input_sets[position]

    def assign(self, cell: Cell) -> Cell:
        """Assign a cell to a machine. In a fleet, every release of the series goes to the same kind."""
        return self.backend.assign(replace(cell, machine=cell.machine or self._machine))

    def check_and_store(self, cells: Sequence[Cell]) -> list[CellResult]:
        """Check cells side by side, and store them. A cell that was stored before is not run again."""
        _ = self.writer
        if any(self.session.may_run(self.assign(cell)) for cell in cells):
            self.session.import_ahead(cells)
            _ = self.subject
        with thread_pool(self._jobs, self.backend.stop) as pool:
            return list(pool.map(self._check_and_store, cells))

    def check(
        self,
        cell: Cell,
        subject: Subject | None = None,
        purpose: Purpose = "repeat",
        inspect: Callable[[Checked], None] | None = None,
    ) -> CellResult:
        """Check a cell in a fresh process, and store nothing."""
        cell = self.assign(cell)
        subject = subject or (self.subject if self.session.may_run(cell) else None)
        result = self.session.check(
            cell, subject, store=False, purpose=purpose, ignore_unjudgeable=True, inspect=inspect
        )
        self._note_internal_error(result)
        return result

    def with_internal_error(self, found: Found) -> Found:
        """Return the result as unanswered, with the cause, if infermatrix itself failed in any cell."""
        if not self._internal_errors:
            return found
        return found.model_copy(update={"answered": False, "internal_error": self._internal_errors[0]})

    def stop_idle(self, cell: Cell) -> None:
        """End the idle workers of the cell's release."""
        self.backend.stop_idle_for(self.assign(cell))

    def _check_and_store(self, cell: Cell) -> CellResult:
        if cell.id not in self._stored:
            self._stored[cell.id] = self.session.check(self.assign(cell), ignore_unjudgeable=True)
            self._note_internal_error(self._stored[cell.id])
            self.stop_idle(cell)
            self.progress.advance(self._stored[cell.id])
        return self._stored[cell.id]

    def _note_internal_error(self, result: CellResult) -> None:
        if result.internal_error:
            self._internal_errors.append(f"{result.id}: {result.message}")


@contextmanager
def open_investigation(
    series: Series, backend: Backend, results: Path, jobs: int | None = None, machine: str | None = None
) -> Iterator[Investigation]:
    """Open a session for a series. `machine` is the kind of machine that a fleet must run it on."""
    # A search has no way to show that two releases ran on different hardware.
    backend.may_change_machines = False
    # The matrix's `known` entries excuse failures in a run, and a search is there to find them.
    with closing(Session(replace(series.plan, known=()), backend, series.source)) as session:
        investigation = Investigation(session, series, results, jobs or backend.capacity, machine)
        yield investigation
        investigation.writer.finish()
