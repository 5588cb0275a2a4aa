"""The one place where a cell is checked, and the one place where cells are timed.

`run`, `bisect`, `diagnose` and `nightly` differ only in which cells they hand to a Session.
"""

from __future__ import annotations

import importlib
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import harness
from harness.cases.cache import CaseCache
from harness.domain.job import Purpose
from harness.domain.machines import machine_key
from harness.domain.packages import ReleaseSource
from harness.domain.plan import Cell, ContainerSpec, Plan
from harness.domain.results import CellResult, Failure, RunHeader
from harness.engine import recording
from harness.engine.benchmark import Benchmark, NeedsRounds, PairFinder, can_be_timed, is_unclear, run_rounds
from harness.engine.blame import ModelDoubts, without_ties
from harness.engine.check import Checked, Subject, run_and_judge, with_evidence
from harness.engine.input_search import needs_other_inputs, search_inputs
from harness.engine.keys import case_key, cell_key, is_reusable
from harness.engine.randomness import as_given, run_and_judge_random, subject_of
from harness.engine.reference import ReferenceResolver
from harness.envs.machine_faults import cause_of_error
from harness.envs.processes import Cancelled
from harness.errors import Aborted, BadInput, Unavailable
from harness.execution.base import Backend, Executor
from harness.execution.keyed_cache import KeyedCache
from harness.judge.speed import LEAST_ROUNDS
from harness.log import LOG, log_duration
from harness.store.reader import stored_cell
from harness.store.writer import RunWriter, now

Files = Mapping[str, str | Path]
"""The files to store with a cell: for each name, its text or the path to copy it from."""


class Session:
    """Holds what the cells of one plan share: their cases, their references and the run's folder."""

    def __init__(self, plan: Plan, backend: Backend, releases: ReleaseSource) -> None:
        self.backend = backend
        self.progress = backend.progress
        self.cases = CaseCache(plan.cases, self.new_folder(), backend.cache.models, self.progress)
        self.cases.check_local()
        self.plan = plan
        self.references = ReferenceResolver(plan, backend, releases)
        self._judge = self.references.judge
        self._doubts = ModelDoubts(self.references.voters, self._judge)
        self._subjects: KeyedCache[str, tuple[Subject, str]] = KeyedCache(self._find_subject)
        self._earlier_runs: Sequence[Path] = ()
        self._writer: RunWriter | None = None

    def check(
        self,
        cell: Cell,
        subject: Subject | None = None,
        *,
        store: bool = True,
        purpose: Purpose = "repeat",
        ignore_unjudgeable: bool = False,
        inspect: Callable[[Checked], None] | None = None,
    ) -> CellResult:
        """Run a cell in a fresh process, judge its outputs, and return the result.

        `subject` replaces the cell's own case and reference, as when a graph has been cut down.
        With `store`, the result is written to the run's folder, and an earlier run's result is reused if its
        key still holds. With `ignore_unjudgeable`, an output that no release can be judged on does not
        count. `inspect` is called while the log and the tensors still exist, if the cell ran at all.
        """
        result = self._check(cell, subject, store, purpose, inspect)
        return recording.ignoring_unjudgeable(result) if ignore_unjudgeable else result

    def benchmark(
        self,
        checked: Sequence[tuple[Cell, CellResult]],
        pairs: PairFinder,
        seconds: float,
        needs_rounds: NeedsRounds = is_unclear,
        least_rounds: int = LEAST_ROUNDS,
    ) -> list[Benchmark]:
        """Time checked cells in alternating rounds until their comparisons are clear or `seconds` are up.

        `pairs` picks the comparisons from the benchmarks, which are in the order of `checked`.
        A cell that could not be timed comes back with its `problem` set.
        """
        benchmarks = [self._benchmark_of(cell, result) for cell, result in checked]
        with log_duration("timed %d cell(s)", len(benchmarks)):
            run_rounds(benchmarks, pairs, seconds, self.progress.say, needs_rounds, least_rounds)
        return benchmarks

    def start_storing(self, folder: Path, earlier_runs: Sequence[Path], **header: object) -> None:
        """Start the run's folder. Results are reused from `earlier_runs`, and `header` sets its fields."""
        started = RunHeader(
            infermatrix=harness.__version__,
            source=str(self.plan.source),
            started=now(),
            host=self.backend.host,
            machines=dict(self.backend.machines),
            cases=dict(self.cases.described),
            planned=[],
        )
        self._writer = RunWriter(folder, started.model_copy(update=header))
        self._earlier_runs = earlier_runs

    @property
    def writer(self) -> RunWriter:
        """The writer of the run's folder, which `start_storing` opens."""
        assert self._writer is not None, "start_storing must be called first"
        return self._writer

    def update(self, cell: Cell, result: CellResult, files: Files) -> CellResult:
        """Store a revised result, and keep the files that the cell already has."""
        return self.writer.update(recording.with_known(result, cell, self.plan.known), files)

    def subject(self, case_name: str) -> Subject:
        """Return a case with its reference. Each is prepared at the first call."""
        return self._subjects(case_name)[0]

    def release(self, case_name: str) -> None:
        """Free the memory and the files of a case whose cells are all done."""
        self._subjects.forget(case_name)
        self._judge.release(case_name)
        self._doubts.release(case_name)
        self.cases.release(case_name)

    def may_run(self, cell: Cell) -> bool:
        """Return False if the cell is known not to run. This does not wait for its case."""
        return self.backend.obstacle(cell, self.cases.peek(cell.case)) is None

    def new_folder(self) -> Path:
        """Make a scratch folder that lasts as long as the backend."""
        folder = self.backend.scratch / uuid.uuid4().hex
        folder.mkdir()
        return folder

    def import_ahead(self, cells: Iterable[Cell]) -> None:
        """Import the libraries that load on first use, since two threads can each get half of one."""
        names = ["numpy.ma", "numpy.random"]
        if any(isinstance(cell.environment, ContainerSpec) for cell in cells):
            names.append("docker")
        methods = {each.method for case in self.plan.cases.values() for each in case.compare.values()}
        if methods & {"detections", "keypoints"}:
            names += ["scipy.optimize", "scipy.special"]
        for name in names:
            importlib.import_module(name)

    def close(self) -> None:
        """Unlock the run's folder."""
        if self._writer is not None:
            self._writer.close()

    def _check(
        self,
        cell: Cell,
        subject: Subject | None,
        store: bool,
        purpose: Purpose,
        inspect: Callable[[Checked], None] | None,
    ) -> CellResult:
        try:
            case = subject.case if subject else self.cases.get(cell.case)
        except BadInput as error:
            # One damaged case in a folder of test data must not stop the others.
            if not self.plan.cases[cell.case].is_found:
                raise
            return self._fail(cell, Failure(kind="unavailable", stage="inputs", message=error.cause), store)
        except Unavailable as error:
            return self._fail(cell, Failure(kind="unavailable", stage="inputs", message=error.cause), store)
        try:
            if obstacle := self.backend.obstacle(cell, case):
                return self._fail(cell, obstacle, store)
            executor = self.backend.executor_for(cell)
            key = cell_key(cell, self._subjects(cell.case)[1], executor.fingerprint) if store else None
            if key and (reused := self._reuse(cell, key, executor)):
                return reused
            subject, started = subject or self.subject(cell.case), time.monotonic()
            run = run_and_judge_random if subject.reference.randomness else run_and_judge
            checked = without_ties(run(cell, subject, executor, self._judge, purpose))
            name, elapsed_s = subject.case.spec.name, time.monotonic() - started
            # In a reduction, the same cell runs on one part of the graph after another.
            what = cell.id if name == cell.case else f"{cell.id} on {name}"
            LOG.info("ran %s in %.2f s: %s", what, elapsed_s, checked.result.status)
            try:
                if inspect is not None:
                    inspect(checked)
                if not store:
                    return checked.result
                result, files = with_evidence(self._doubts.with_doubt(checked, cell, executor))
                return self._add(cell, result.model_copy(update={"key": key}), files)
            finally:
                checked.outcome.discard()
        except Unavailable as error:
            return self._fail(cell, recording.failure_from(error), store)
        except (Cancelled, Aborted, BadInput):
            raise
        except Exception as error:
            if isinstance(error, OSError) and not cause_of_error(error):
                raise
            return self._fail(cell, _failure_in_host(error), store)

    def _find_subject(self, case_name: str) -> tuple[Subject, str]:
        """Return the subject, with the part of the key that its cells share."""
        case, started = self.cases.get(case_name), time.monotonic()
        subject = subject_of(case, self.references.reference, self.new_folder)
        if needs_other_inputs(case, subject.reference):
            self.progress.say(f"trying other inputs for {case_name}")
            if spec := search_inputs(subject.case, self.references.voters, self.backend.scratch):
                case = self.cases.with_other_inputs(spec)
                subject = subject_of(case, self.references.reference, self.new_folder)
        case, reference = subject.case, subject.reference
        self.cases.record_notes(case)
        elapsed_s = time.monotonic() - started
        LOG.info("found the reference for %s in %.2f s: %s", case_name, elapsed_s, reference.description)
        return subject, case_key(case, reference, self.backend.host)

    def _reuse(self, cell: Cell, key: str, executor: Executor) -> CellResult | None:
        for folder in self._earlier_runs:
            earlier = stored_cell(folder, cell.id)
            if earlier is None or earlier.key != key or not is_reusable(earlier):
                continue
            LOG.info("reused %s from the run %s: %s", cell.id, folder.name, earlier.status)
            # `--resume` asks for reuse. A search, whose cells are not planned, does it unasked and says so.
            if not self.writer.is_planned(cell.id):
                self.progress.say(f"reusing {cell.id} from {folder.name}")
            # A verdict on speed holds only beside the cell that it was measured against.
            speeds = (earlier.latency.versus_previous, earlier.latency.versus_cpu) if earlier.latency else ()
            keeps_latency = all(self.writer.is_planned(each.against) for each in speeds if each)
            changes = {
                "requested": cell.requested,
                "latency": earlier.latency if keeps_latency else None,
                "machine": cell.machine and machine_key(executor.host),
            }
            result = recording.with_known(earlier.model_copy(update=changes), cell, self.plan.known)
            return self.writer.adopt(result, folder)
        return None

    def _fail(self, cell: Cell, failure: Failure, store: bool) -> CellResult:
        result = recording.record_failure(cell, failure, self.backend.host_of(cell))
        LOG.info("did not run %s, which is %s: %s", cell.id, result.status, failure.message)
        log = {"log.txt": failure.message} if "\n" in failure.message else {}
        return self._add(cell, result, log) if store else result

    def _add(self, cell: Cell, result: CellResult, files: Files) -> CellResult:
        return self.writer.add(recording.with_known(result, cell, self.plan.known), files)

    def _benchmark_of(self, cell: Cell, result: CellResult) -> Benchmark:
        if not can_be_timed(result):
            return Benchmark(cell, result, problem=f"it is {result.status}")
        try:
            executor = self.backend.timing_executor(replace(cell, machine=cell.machine and result.machine))
        except Unavailable as error:
            return Benchmark(cell, result, problem=error.cause)
        if result.environment and executor.info.packages != result.environment.packages:
            problem = f"{executor.host.name} has other packages than it was checked with"
            return Benchmark(cell, result, problem=problem)
        subject = as_given(self.subject(cell.case)).for_cell(cell)
        return Benchmark(cell, result, executor, subject, self._judge)


def _failure_in_host(error: Exception) -> Failure:
    """Describe an exception in this process. It costs one cell, and no release is blamed for it."""
    if cause := cause_of_error(error):
        return Failure(kind="unavailable", stage="judge", message=cause)
    message = f"infermatrix itself failed, please report it: {error!r}\n{traceback.format_exc()}"
    return Failure(kind="unavailable", stage="judge", message=message, is_internal=True)
