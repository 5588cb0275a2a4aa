"""Setting a run up, and taking it down however it ends."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import harness
from harness.domain.packages import ReleaseSource
from harness.domain.plan import Plan
from harness.domain.results import Run, RunHeader
from harness.errors import Aborted, BadInput
from harness.schedule.known import fixed_known
from harness.schedule.lab import Lab
from harness.schedule.progress import Progress
from harness.schedule.referee import Referee
from harness.schedule.runner import Runner
from harness.schedule.shelf import Shelf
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


def execute(plan: Plan, options: RunOptions, lab: Lab, source: ReleaseSource, progress: Progress) -> Run:
    shelf = Shelf(plan, lab.scratch, lab.cache.models, progress)
    shelf.check_local()
    plan = lab.spread(plan)
    earlier = latest_run_of(str(plan.source), options.results, progress.warn) if options.resume else None
    if options.resume and earlier is None:
        progress.warn(f"{options.results} has no earlier run of {plan.source.name}, so every cell runs")
    folder = _folder_for(plan, earlier, options.results)
    header = header_for(plan, shelf, lab).model_copy(
        update={"strict": options.strict, "arguments": list(options.arguments), "nightly": options.nightly}
    )
    with closing(RunWriter(folder, header)) as writer:
        reusable = Path(earlier.folder) if earlier else None
        runner = Runner(plan, shelf, lab, Referee(plan, lab, source), writer, progress, reusable)
        try:
            try:
                runner.check(options.jobs or lab.capacity, options.timing)
            finally:
                writer.amend(
                    machines=dict(lab.machines),
                    cases={name: shelf.described[name] for name in plan.cases if name in shelf.described},
                )
            if options.timing:
                runner.time(options.time_budget_s)
        except KeyboardInterrupt:
            lab.stop()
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


def header_for(plan: Plan, shelf: Shelf, lab: Lab) -> RunHeader:
    return RunHeader(
        infermatrix=harness.__version__,
        source=str(plan.source),
        started=now(),
        host=lab.host,
        machines=dict(lab.machines),
        cases=dict(shelf.described),
        planned=[cell.id for cell in plan.cells],
    )
