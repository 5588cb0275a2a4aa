"""`diff` and `nightly`: what changed from one run to the next."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from pydantic import InstanceOf

from harness.api.arguments import Count, Seconds, StrPath, checks_arguments
from harness.api.backends import BackendOptions
from harness.api.progress import current_progress
from harness.api.results import Run
from harness.api.sources import Source
from harness.api.stored import MAX_ENTRIES, MAX_MIB
from harness.domain import results as records
from harness.domain.changes import Diff
from harness.domain.results import CellResult
from harness.engine.run import RunOptions, run_plan
from harness.envs.cache import Cache
from harness.errors import BadInput, Location
from harness.execution.base import Backend
from harness.investigate.investigation import Investigation
from harness.nightly.choosing import chosen_runs
from harness.nightly.comparing import compare_runs
from harness.nightly.night import NightOptions, nightly_lock, review
from harness.nightly.rerun import reopen_series
from harness.nightly.speeds import with_speeds
from harness.store.archive import Limits


@checks_arguments
def diff(
    old: StrPath | InstanceOf[Run] | None = None,
    new: StrPath | InstanceOf[Run] | None = None,
    *,
    timing: bool = True,
    time_budget: Seconds | None = None,
    results: StrPath = "results",
    max_mib: Count = MAX_MIB,
    max_entries: Count = MAX_ENTRIES,
) -> Diff:
    """List what changed between two runs, each given as a Run, a folder, a name or an archive.

    `new` defaults to the newest run, and `old` to the run of the same source before it. A suspected change
    of speed is checked by timing the two cells side by side. With `timing=False`, nothing is run.
    """
    if old is None and new is not None:
        raise BadInput("`new` is given without `old`", "Give both runs.", Location("infermatrix.diff"))
    typed = [
        each.run if isinstance(each, Run) else os.fspath(each) for each in (old, new) if each is not None
    ]
    with ExitStack() as stack:
        limits, warn = Limits(max_mib, max_entries), current_progress().warn
        before, after, history = chosen_runs(typed, Path(results), limits, stack, warn)
        comparison = compare_runs(before, after, history)
        if not timing:
            return comparison.diff

        @cache
        def source_and_backend() -> tuple[Source, Backend]:
            """Open them only when something must be timed, since the source may be gone."""
            source = Source.of_run(after.header)
            return source, stack.enter_context(BackendOptions().open(source.cache))

        def reopen(cell: CellResult) -> AbstractContextManager[Investigation]:
            source, backend = source_and_backend()
            return reopen_series(source.series, backend, backend.scratch, after, cell)

        return with_speeds(comparison, after, reopen, time_budget)


def nightly(
    open_source: Callable[[], Source],
    only: Sequence[str],
    run_options: RunOptions,
    night: NightOptions,
    backend_options: BackendOptions,
) -> tuple[records.Run, Diff]:
    """Run a source, compare it with its last night, look into what broke, and write the reports.

    The source is opened once the lock is held, so that a night that had to wait sees today's releases.
    """
    progress = current_progress()
    if night.webhook:
        night.webhook.check()
    with nightly_lock(run_options.results, night.out, progress), backend_options.open(Cache()) as backend:
        backend.refresh_images()
        source = open_source()
        options = replace(run_options, arguments=source.arguments, nightly=True)
        run = run_plan(source.plan(only), options, backend, source.catalog)
        if run.nothing_judged:
            progress.warn("no cell could be judged tonight; the report says why")
        reopen = partial(reopen_series, source.series, backend, Path(run.folder), run)
        return run, review(run, reopen, night, progress)
