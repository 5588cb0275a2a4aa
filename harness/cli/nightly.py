"""The `nightly` and `diff` commands."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.progress import showing_progress


@click.command(short_help="Run a matrix, and report what changed since the last time.")
@options.source
@options.timing
@click.option("--no-bisect", is_flag=True, help="Don't search for the release behind a regression.")
@click.option(
    "--keep",
    type=click.IntRange(1),
    default=30,
    envvar="INFERMATRIX_KEEP",
    metavar="N",
    show_default=True,
    help="Keep this many nights of SOURCE on disk.",
)
@click.option(
    "--out",
    type=options.FOLDER,
    metavar="DIR",
    help="Copy tonight's reports to this folder. The default is `latest` in the folder of runs.",
)
@click.option(
    "--webhook", envvar="INFERMATRIX_WEBHOOK", metavar="URL", help="Post the changes to this address."
)
@click.option(
    "--webhook-format",
    type=click.Choice(["json", "slack"]),
    default="json",
    show_default=True,
    help="Post the whole diff as JSON, or a message for Slack.",
)
@click.option(
    "--webhook-timeout",
    type=click.FloatRange(0.01, 600),
    default=10.0,
    metavar="S",
    show_default=True,
    help="Wait this many seconds for the webhook's answer.",
)
@options.fleet
@options.output_format
@options.results
def nightly(
    source: str,
    only: tuple[str, ...],
    jobs: int | None,
    timeout: float | None,
    isolation: str | None,
    no_timing: bool,
    time_budget: float | None,
    no_bisect: bool,
    keep: int,
    out: Path | None,
    webhook: str | None,
    webhook_format: str,
    webhook_timeout: float,
    scheduler: str | None,
    tls_ca_file: str | None,
    tls_cert: str | None,
    tls_key: str | None,
    output_format: str,
    results: Path,
    **bare_model: Any,
) -> int:
    """Run SOURCE, compare it with its last night, bisect what broke, and write the reports.

    Exits 1 only for a new regression, a device that is gone or a fault in infermatrix, and 2 for bad input.
    """
    from harness.api import changes
    from harness.api.backends import BackendOptions
    from harness.api.sources import Source, model_options
    from harness.engine.run import RunOptions
    from harness.nightly.night import NightOptions
    from harness.nightly.webhook import Webhook
    from harness.report.diffs import render_diff
    from harness.report.findings import tally
    from harness.report.page_parts import Page

    hook = Webhook(webhook, webhook_format, webhook_timeout) if webhook else None
    night = NightOptions(out or results / "latest", keep, not no_bisect, time_budget, hook)
    with showing_progress():
        run, found = changes.nightly(
            lambda: Source(source, model_options(**bare_model), isolation, timeout),
            only,
            RunOptions(results, jobs=jobs, timing=not no_timing, time_budget_s=time_budget),
            night,
            BackendOptions(scheduler, tls_ca_file, tls_cert, tls_key),
        )
    click.echo(render_diff(found, output_format))
    if output_format in ("table", "markdown"):
        page = Page(output_format)
        click.echo(f"\n{page.path('Report', str(night.out / 'report.html'))}")
        click.echo(page.lines([tally(run)], bullet=""))
    return int(bool(found.regressions) or any(cell.internal_error for cell in run.cells))


@click.command(short_help="List what changed between two runs.")
@click.argument("runs", metavar="[OLD NEW]", nargs=-1)
@click.option("--no-timing", is_flag=True, help="Leave speed out, and so run nothing.")
@options.time_budget
@options.output_format
@options.results
@options.archive_limits
def diff(runs: tuple[str, ...], no_timing: bool, output_format: str, **keywords: Any) -> int:
    """Compare the run NEW (default: the newest) with OLD (default: the one before it, of the same source).

    Exits 1 for a regression, and 2 for bad input.
    """
    from harness.api import changes
    from harness.report.diffs import render_diff

    if len(runs) > 2:
        raise click.UsageError("Give at most two runs.")
    with showing_progress():
        found = changes.diff(*runs, timing=not no_timing, **keywords)
    click.echo(render_diff(found, output_format))
    return int(bool(found.regressions))
