"""The commands for stored runs: `report`, `export` and `merge`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.cli import options
from harness.cli.progress import warn

if TYPE_CHECKING:
    from harness.domain.results import Run


@click.command(short_help="Print a stored run again.")
@click.argument("run", required=False)
@options.run_format
@options.results
@options.archive_limits
def report(run: str | None, output_format: str, results: Path, max_mib: int, max_entries: int) -> int:
    """Print RUN, a run's folder, name or archive (default: the newest), and exit as that run did."""
    from harness.api.stored import open_run
    from harness.store.archive import Limits

    with open_run(run, results, Limits(max_mib, max_entries)) as (stored, archive):
        # The unpacked folder is about to go, so the report names the archive. HTML needs the folder's files.
        if archive and output_format != "html":
            stored = stored.model_copy(update={"folder": archive})
        return print_run(stored, output_format)


@click.command(short_help="Pack a stored run into one archive.")
@click.argument("run", required=False)
@click.option(
    "--out",
    type=options.FILE,
    metavar="FILE",
    help="Write this file. The default is the run's name and .tar.gz, in the current folder.",
)
@options.results
@options.archive_limits
def export(run: str | None, out: Path | None, results: Path, max_mib: int, max_entries: int) -> None:
    """Pack RUN (default: the newest), with its logs, tensors and pictures, and print the archive's path."""
    from harness.api import stored
    from harness.store.archive import Limits

    if out is not None and not out.name:
        raise click.BadParameter("give a file's name", param_hint="--out")
    click.echo(stored.export(run, out, results, Limits(max_mib, max_entries)))


@click.command(short_help="Join runs from several machines into one table.")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@options.run_format
@options.results
@options.archive_limits
def merge(runs: tuple[str, ...], output_format: str, results: Path, max_mib: int, max_entries: int) -> int:
    """Join each RUN into a new run, and print it.

    A RUN is a run's folder or name, an archive from `export`, or a results folder, for its newest run.
    Exits as `report` does, and with 2 if the runs can't be joined.
    """
    from harness.api import stored
    from harness.store.archive import Limits

    return print_run(stored.merge(runs, results, Limits(max_mib, max_entries)), output_format)


def print_run(run: Run, output_format: str) -> int:
    """Print a run to stdout, and return its exit status."""
    from harness.report.formats import render_run
    from harness.store.history import history_of

    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    sys.stdout.writelines(render_run(run, output_format, colour, history_of(run, warn)))
    sys.stdout.flush()
    return run.exit_status
