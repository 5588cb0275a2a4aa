from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.report import print_run


@click.command(short_help="Run a matrix, or a bare model, and print the table.")
@click.argument("source", default="matrix.yaml")
@options.only
@click.option("--dry-run", is_flag=True, help="Check the files and list the cells. Nothing is installed.")
@click.option("--no-timing", is_flag=True, help="Check correctness only.")
@click.option("--resume", is_flag=True, help="Reuse what still holds from the last run of SOURCE.")
@click.option("--strict", is_flag=True, help="Also fail for unsupported, unavailable and unjudged cells.")
@options.running
@options.output_format
@options.results
@options.model_options
@click.option("--config", metavar="KEY=VALUE", multiple=True, help="For a model: a config key.")
def run(
    source: str,
    only: tuple[str, ...],
    dry_run: bool,
    no_timing: bool,
    resume: bool,
    strict: bool,
    jobs: int | None,
    timeout: float | None,
    isolation: str | None,
    output_format: str,
    results: Path,
    **model_options: Any,
) -> int:
    """Run SOURCE: a matrix file (default matrix.yaml), or a model as a path or an hf:// address.

    Exits 0 if nothing unexpected happened, 1 if a cell failed or none could be judged, and 2 for bad input.
    """
    from harness.cli.progress import showing_progress, warn
    from harness.cli.sources import open_source
    from harness.envs.cache import Cache
    from harness.envs.catalog import Catalog
    from harness.envs.index_settings import user_indexes
    from harness.matrix.bare_model import ModelOptions
    from harness.matrix.planning import make_plan
    from harness.report.formats import render_plan
    from harness.schedule.session import Interrupted, RunOptions, check_cases, execute

    cache, indexes = Cache(), user_indexes()
    catalog = Catalog(cache.listings, warn)
    document = open_source(source, ModelOptions(**model_options), cache, indexes, catalog)
    plan = make_plan(document, indexes, catalog, only, isolation)
    for warning in plan.warnings:
        warn(warning)
    if timeout is not None:
        plan = plan.with_timeout(timeout)
    if dry_run:
        check_cases(plan, cache)
        click.echo(render_plan([cell.identity() for cell in plan.cells], output_format))
        return 0
    try:
        with showing_progress() as progress:
            finished = execute(
                plan, RunOptions(results, jobs, not no_timing, resume, strict), cache, catalog, progress
            )
    except Interrupted as stop:
        click.echo(f"Interrupted. The finished cells are in {stop.folder}; add --resume to go on.", err=True)
        raise click.Abort from None
    return print_run(finished, output_format)
