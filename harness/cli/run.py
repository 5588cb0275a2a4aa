"""The `run` command."""

from __future__ import annotations

from typing import Any

import click

from harness.cli import options
from harness.cli.progress import showing_progress
from harness.cli.results import print_run
from harness.errors import Interrupted
from harness.report.run_formats import RUN_FORMATS


@click.command(short_help="Run a matrix, a model or a folder of cases, and print the table.")
@click.option("--dry-run", is_flag=True, help="Check the files and list the cells. Nothing is installed.")
@click.option("--resume", is_flag=True, help="Reuse what still holds from the last run of SOURCE.")
@click.option("--strict", is_flag=True, help="Also fail for unsupported, unavailable and unjudged cells.")
@click.option(
    "--fail-on",
    metavar="STATUS,..",
    multiple=True,
    help="Also fail for cells with one of these statuses: unsupported, unavailable or unjudged.",
)
@options.timing
@options.source
@options.fleet
@options.run_format
@options.results
def run(dry_run: bool, no_timing: bool, output_format: str, **keywords: Any) -> int:
    """Run SOURCE: a matrix file (default matrix.yaml), a model, or a folder of ONNX test data.

    Exits 0 if nothing unexpected happened, 1 if a cell failed or none could be judged, and 2 for bad input.
    """
    from harness.api import running
    from harness.api.results import record_of
    from harness.report.formats import render_plan

    if dry_run:
        if RUN_FORMATS[output_format].runs_only:
            raise click.UsageError(f"--dry-run has no results to print as {output_format}.")
        click.echo(render_plan(running.run(dry_run=True, **keywords).cells, output_format))
        return 0
    try:
        with showing_progress():
            finished = running.run(timing=not no_timing, **keywords)
    except Interrupted as stop:
        click.echo(f"Interrupted. The finished cells are in {stop.folder}; add --resume to go on.", err=True)
        raise click.Abort from None
    return print_run(record_of(finished), output_format)
