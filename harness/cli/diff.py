from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.archive_limits import archive_limits

if TYPE_CHECKING:
    from harness.domain.progress import Progress
    from harness.domain.results import Run
    from harness.nightly.workbench import Workbench


@click.command(short_help="List what changed between two runs.")
@click.argument("runs", metavar="[OLD NEW]", nargs=-1)
@click.option("--no-timing", is_flag=True, help="Leave speed out, and so run nothing.")
@options.time_budget
@options.output_format
@options.results
@archive_limits
def diff(
    runs: tuple[str, ...],
    no_timing: bool,
    time_budget: float | None,
    output_format: str,
    results: Path,
    max_mib: int,
    max_entries: int,
) -> int:
    """Compare the run NEW (default: the newest) with OLD (default: the one before it, of the same source).

    Exits 1 for a regression, and 2 for bad input.
    """
    from contextlib import ExitStack

    from harness.cli.progress import showing_progress, warn
    from harness.nightly.choosing import chosen_runs
    from harness.nightly.comparing import compare_runs
    from harness.nightly.speeds import with_speeds
    from harness.report.diffs import render_diff
    from harness.store.archive import Limits

    if len(runs) > 2:
        raise click.UsageError("Give at most two runs.")
    with ExitStack() as stack:
        old, new, past = chosen_runs(runs, results, Limits(max_mib, max_entries), stack, warn)
        comparison = compare_runs(old, new, past)
        found = comparison.diff
        if not no_timing:
            with showing_progress() as progress:
                found = with_speeds(comparison, new, lambda: _workbench(new, progress), time_budget)
    click.echo(render_diff(found, output_format))
    return int(bool(found.regressions))


@contextmanager
def _workbench(run: Run, progress: Progress) -> Iterator[Workbench]:
    from harness.cli.planned import replanned
    from harness.execution.local import open_lab
    from harness.nightly.workbench import Workbench

    planned = replanned(run.header)
    with open_lab(planned.cache, progress) as backend:
        yield Workbench(planned.series, backend, backend.scratch, progress)
