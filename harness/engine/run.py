"""Setting a run up, and taking it down however it ends."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import harness
from harness.cases.cache import CaseCache
from harness.domain.packages import ReleaseSource
from harness.domain.plan import Plan
from harness.domain.progress import Progress
from harness.domain.results import CellResult, FixedKnown, Run, RunHeader
from harness.engine.reference import ReferenceResolver
from harness.engine.scheduler import Runner
from harness.errors import Aborted, BadInput
from harness.execution.local import Backend
from harness.store.reader import CELLS_FOLDER, latest_run_of, run_of
from harness.store.writer import RunWriter, new_run_folder, now


@dataclass(frozen=True)
class RunOptions:
    results: Path
    arguments: Sequence[str] = ()
    jobs: int | None = None
    timing: bool = True
    time_budget_s: float | None = None
    resume: bool = False
    strict: bool = False
    nightly: bool = False


class Interrupted(KeyboardInterrupt):
    def __init__(self, folder: Path) -> None:
        self.folder = folder


def execute(
    plan: Plan, options: RunOptions, backend: Backend, source: ReleaseSource, progress: Progress
) -> Run:
    cases = CaseCache(plan, backend.scratch, backend.cache.models, progress)
    cases.check_local()
    plan = backend.spread(plan)
    earlier = latest_run_of(str(plan.source), options.results, progress.warn) if options.resume else None
    if options.resume and earlier is None:
        progress.warn(f"{options.results} has no earlier run of {plan.source.name}, so every cell runs")
    folder = _folder_for(plan, earlier, options.results)
    header = header_for(plan, cases, backend).model_copy(
        update={"strict": options.strict, "arguments": list(options.arguments), "nightly": options.nightly}
    )
    with closing(RunWriter(folder, header)) as writer:
        reusable = Path(earlier.folder) if earlier else None
        runner = Runner(
            plan, cases, backend, ReferenceResolver(plan, backend, source), writer, progress, reusable
        )
        try:
            try:
                runner.check(options.jobs or backend.capacity, options.timing)
            finally:
                writer.amend(
                    machines=dict(backend.machines),
                    cases={name: cases.described[name] for name in plan.cases if name in cases.described},
                )
            if options.timing:
                runner.time(options.time_budget_s)
        except KeyboardInterrupt:
            backend.stop()
            raise Interrupted(folder) from None
        except Aborted as error:
            raise Aborted(f"{error}. The finished cells are in {folder}; add --resume to go on.") from None
        except BadInput:
            if not (folder / CELLS_FOLDER).exists():
                shutil.rmtree(folder)
            raise
        writer.finish(fixed_known=fixed_known(plan, writer.stored, options.strict))
    return run_of(folder, writer.header)


def _folder_for(plan: Plan, earlier: Run | None, results: Path) -> Path:
    """An interrupted run is finished in place, unless that would drop cells. A finished one never changes."""
    if earlier and not earlier.header.finished:
        planned = {cell.id for cell in plan.cells}
        if all(cell.id in planned for cell in earlier.cells):
            return Path(earlier.folder)
    return new_run_folder(results)


def header_for(plan: Plan, cases: CaseCache, backend: Backend) -> RunHeader:
    return RunHeader(
        infermatrix=harness.__version__,
        source=str(plan.source),
        started=now(),
        host=backend.host,
        machines=dict(backend.machines),
        cases=dict(cases.described),
        planned=[cell.id for cell in plan.cells],
    )


def fixed_known(plan: Plan, stored: Callable[[str], CellResult], strict: bool) -> list[FixedKnown]:
    """Only where every one of its cells ran and passed: one that could not run may fail still."""
    if not plan.known:
        return []
    planned = {cell.base_id for cell in plan.cells}
    left_out = [cell for cell in plan.every_cell if cell.base_id not in planned]
    # An interpreter's version is learnt only by running it.
    cells = [cell if cell.version else replace(cell, version=stored(cell.id).version) for cell in plan.cells]
    is_resolved = all(cell.version for cell in (*cells, *left_out))
    fixed = []
    for entry in plan.known:
        own = [stored(cell.id) for cell in cells if entry.selector.matches(cell)]
        # A device that this machine never had says nothing either way, if the entry is not about devices.
        own = [cell for cell in own if cell.stage != "device" or "device" in entry.selector.values]
        # Nor is a release that never could run it still failing, unless the run is strict.
        own = [
            cell for cell in own if cell.status != "unsupported" or strict or "unsupported" in entry.statuses
        ]
        has_passed = bool(own) and all(cell.status == "pass" for cell in own)
        is_idle = is_resolved and not any(map(entry.selector.matches, cells))
        if (has_passed or is_idle) and not any(map(entry.selector.matches, left_out)):
            fixed.append(FixedKnown(where=entry.where, reason=entry.reason, cells=len(own)))
    return fixed
