from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.fleet import fleet_options, lab_maker
from harness.cli.report import print_run


@click.command(short_help="Run a matrix, a model or a folder of cases, and print the table.")
@click.argument("source", default="matrix.yaml")
@click.option("--dry-run", is_flag=True, help="Check the files and list the cells. Nothing is installed.")
@click.option("--resume", is_flag=True, help="Reuse what still holds from the last run of SOURCE.")
@click.option("--strict", is_flag=True, help="Also fail for unsupported, unavailable and unjudged cells.")
@options.timing
@options.planning
@fleet_options
@options.run_format
@options.results
def run(
    dry_run: bool,
    resume: bool,
    strict: bool,
    no_timing: bool,
    time_budget: float | None,
    jobs: int | None,
    fleet: tuple[str, ...] | None,
    output_format: str,
    results: Path,
    **planning: Any,
) -> int:
    """Run SOURCE: a matrix file (default matrix.yaml), a model, or a folder of ONNX test data.

    Exits 0 if nothing unexpected happened, 1 if a cell failed or none could be judged, and 2 for bad input.
    """
    from harness.cli.planned import plan_from
    from harness.cli.progress import showing_progress, warn
    from harness.worker.blas import import_numpy

    if dry_run and output_format in ("html", "junit"):
        raise click.UsageError(f"--dry-run has no results to print as {output_format}.")
    planned = plan_from(**planning)
    plan = planned.plan
    if dry_run:
        from harness.cases.inspection import inspect_cases
        from harness.report.formats import render_plan

        inspect_cases(plan, planned.cache.scratch, planned.cache.listings, warn)
        click.echo(render_plan([cell.identity() for cell in plan.cells], output_format))
        return 0
    import_numpy()
    from harness.engine.run import Interrupted, RunOptions, execute
    from harness.execution.local import open_lab

    wanted = RunOptions(results, planned.arguments, jobs, not no_timing, time_budget, resume, strict)
    try:
        with showing_progress() as progress, open_lab(planned.cache, progress, lab_maker(fleet)) as backend:
            finished = execute(plan, wanted, backend, planned.catalog, progress)
    except Interrupted as stop:
        click.echo(f"Interrupted. The finished cells are in {stop.folder}; add --resume to go on.", err=True)
        raise click.Abort from None
    return print_run(finished, output_format)
