from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options

if TYPE_CHECKING:
    from harness.domain.results import Run


@click.command(short_help="Print a stored run again.")
@click.argument("run", required=False)
@options.output_format
@options.results
def report(run: str | None, output_format: str, results: Path) -> int:
    """Print RUN, a run's folder or name (default: the newest), and exit as that run did."""
    from harness.store.reader import find_run, read_run

    return print_run(read_run(find_run(run, results)), output_format)


def print_run(run: Run, output_format: str) -> int:
    from harness.report.formats import render_run

    sys.stdout.writelines(
        render_run(run, output_format, sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    )
    sys.stdout.flush()
    return run.exit_status
