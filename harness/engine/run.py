"""One run of a plan: from an empty folder to a finished one, or to one that `--resume` can finish."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from harness.domain.packages import ReleaseSource
from harness.domain.plan import Plan
from harness.domain.results import FixedKnown, Run
from harness.domain.status import Status
from harness.engine.scheduler import Scheduler
from harness.engine.session import Session
from harness.errors import Aborted, BadInput, Interrupted
from harness.execution.base import Backend
from harness.log import log_duration
from harness.store.reader import CELLS_FOLDER, latest_run_of, run_of
from harness.store.writer import RunWriter, new_run_folder


@dataclass(frozen=True)
class RunOptions:
    """How a plan is run. The fields follow the options of `infermatrix run`."""

    results: Path
    arguments: Sequence[str] = ()
    """The command-line arguments that would make the same plan again. They go into the header."""
    jobs: int | None = None
    timing: bool = True
    time_budget_s: float | None = None
    resume: bool = False
    strict: bool = False
    fail_on: Sequence[Status] = ()
    nightly: bool = False


def run_plan(plan: Plan, options: RunOptions, backend: Backend, releases: ReleaseSource) -> Run:
    """Check every cell of a plan, time those that ran, and return the stored run."""
    plan, warn = backend.assign_all(plan), backend.progress.warn
    with closing(Session(plan, backend, releases)) as session:
        earlier = latest_run_of(str(plan.source), options.results, warn) if options.resume else None
        if options.resume and earlier is None:
            warn(f"{options.results} has no earlier run of {plan.source.name}, so every cell runs")
        folder = _folder_for(plan, earlier, options.results)
        session.start_storing(
            folder,
            [Path(earlier.folder)] if earlier else [],
            planned=[cell.id for cell in plan.cells],
            strict=options.strict,
            fail_on=list(options.fail_on),
            arguments=list(options.arguments),
            nightly=options.nightly,
        )
        try:
            _check_and_time(session, options)
        except KeyboardInterrupt:
            backend.stop()
            raise Interrupted(folder) from None
        except Aborted as error:
            raise Aborted(f"{error}. The finished cells are in {folder}; add --resume to go on.") from None
        except BadInput:
            if not (folder / CELLS_FOLDER).exists():
                shutil.rmtree(folder)
            raise
        unsupported_fails = options.strict or "unsupported" in options.fail_on
        session.writer.finish(fixed_known=_fixed_known(plan, session.writer, unsupported_fails))
    return run_of(folder, session.writer.header)


def _check_and_time(session: Session, options: RunOptions) -> None:
    scheduler, described = Scheduler(session, options.timing), session.cases.described
    try:
        with log_duration("checked %d cell(s)", len(session.plan.cells)):
            scheduler.check_all(options.jobs or session.backend.capacity)
    finally:
        session.writer.amend(
            machines=dict(session.backend.machines),
            cases={name: described[name] for name in session.plan.cases if name in described},
        )
    if options.timing:
        scheduler.time_all(options.time_budget_s)


def _folder_for(plan: Plan, earlier: Run | None, results: Path) -> Path:
    """Finish an interrupted run in place, unless that would drop cells. A finished run never changes."""
    if earlier and not earlier.header.finished:
        planned = {cell.id for cell in plan.cells}
        if all(cell.id in planned for cell in earlier.cells):
            return Path(earlier.folder)
    return new_run_folder(results)


def _fixed_known(plan: Plan, writer: RunWriter, strict: bool) -> list[FixedKnown]:
    """List the `known` entries whose cells all ran and passed. A cell that could not run may still fail."""
    if not plan.known:
        return []
    planned = {cell.base_id for cell in plan.cells}
    left_out = [cell for cell in plan.every_cell if cell.base_id not in planned]
    # An interpreter's version is learnt only by running it.
    cells = [c if c.version else replace(c, version=writer.stored(c.id).version) for c in plan.cells]
    is_resolved = all(cell.version for cell in (*cells, *left_out))
    fixed = []
    for entry in plan.known:
        own = [writer.stored(cell.id) for cell in cells if entry.selector.matches(cell)]
        # A device that this machine never had says nothing either way, if the entry is not about devices.
        own = [cell for cell in own if cell.stage != "device" or "device" in entry.selector.values]
        # A release that never could run the model is not still failing, unless the run is strict.
        own = [
            cell for cell in own if cell.status != "unsupported" or strict or "unsupported" in entry.statuses
        ]
        has_passed = bool(own) and all(cell.status == "pass" for cell in own)
        matches_nothing = is_resolved and not any(map(entry.selector.matches, cells))
        if (has_passed or matches_nothing) and not any(map(entry.selector.matches, left_out)):
            fixed.append(FixedKnown(where=entry.where, reason=entry.reason, cells=len(own)))
    return fixed
