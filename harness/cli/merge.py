from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import click

from harness.cli import options
from harness.cli.archive_limits import archive_limits
from harness.cli.report import print_run


@click.command(short_help="Join runs from several machines into one table.")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@options.run_format
@options.results
@archive_limits
def merge(runs: tuple[str, ...], output_format: str, results: Path, max_mib: int, max_entries: int) -> int:
    """Join each RUN into a new run, and print it.

    A RUN is a run's folder or name, an archive from `export`, or a results folder, for its newest run.
    Exits as `report` does, and with 2 if the runs can't be joined.
    """
    from harness.cli.progress import warn
    from harness.store.archive import Limits
    from harness.store.merging.folder import merge_runs
    from harness.store.opening import opened_run

    limits = Limits(max_mib, max_entries)
    with ExitStack() as stack:
        sources = [stack.enter_context(opened_run(run, results, limits, warn)) for run in dict.fromkeys(runs)]
        merged = merge_runs(sources, results, warn)
    return print_run(merged, output_format)
