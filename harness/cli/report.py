from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.archive_limits import archive_limits

if TYPE_CHECKING:
    from harness.domain.results import Run


@click.command(short_help="Print a stored run again.")
@click.argument("run", required=False)
@options.run_format
@options.results
@archive_limits
def report(run: str | None, output_format: str, results: Path, max_mib: int, max_entries: int) -> int:
    """Print RUN, a run's folder, name or archive (default: the newest), and exit as that run did."""
    from harness.cli.progress import warn
    from harness.store.archive import Limits
    from harness.store.history import newest_whole
    from harness.store.opening import find_archive, opened_run

    if find_archive(run, results) is None:
        return print_run(newest_whole(run, results, warn), output_format)
    with opened_run(run, results, Limits(max_mib, max_entries), warn) as source:
        # The unpacked folder is about to go, so it is the archive that is named. HTML needs its files.
        named = source.run.model_copy(update={"folder": source.label})
        return print_run(source.run if output_format == "html" else named, output_format)


def print_run(run: Run, output_format: str) -> int:
    from harness.cli.progress import warn
    from harness.report.formats import render_run
    from harness.store.history import history_of

    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    sys.stdout.writelines(render_run(run, output_format, colour, history_of(run, warn)))
    sys.stdout.flush()
    return run.exit_status
