from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.fleet import fleet_options, lab_maker


@click.command(short_help="Run a matrix, and report what changed since the last time.")
@click.argument("source", default="matrix.yaml")
@options.planning
@options.timing
@click.option("--no-bisect", is_flag=True, help="Don't search for the release behind a regression.")
@click.option(
    "--keep",
    type=click.IntRange(1),
    default=30,
    envvar="INFERMATRIX_KEEP",
    metavar="N",
    show_default=True,
    help="How many nights of SOURCE stay on disk.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="For a copy of tonight's reports. Default: `latest` in the folder of runs.",
)
@click.option("--webhook", envvar="INFERMATRIX_WEBHOOK", metavar="URL", help="Gets a POST on a change.")
@click.option("--webhook-format", type=click.Choice(["json", "slack"]), default="json", show_default=True)
@click.option(
    "--webhook-timeout", type=click.FloatRange(0.01, 600), default=10.0, metavar="S", show_default=True
)
@fleet_options
@options.output_format
@options.results
def nightly(
    no_timing: bool,
    time_budget: float | None,
    no_bisect: bool,
    keep: int,
    out: Path | None,
    webhook: str | None,
    webhook_format: str,
    webhook_timeout: float,
    jobs: int | None,
    fleet: tuple[str, ...] | None,
    output_format: str,
    results: Path,
    **planning: Any,
) -> int:
    """Run SOURCE, compare it with its last night, bisect what broke, and write the reports.

    Exits 1 only for a new regression or a device that is gone, and 2 for bad input.
    """
    from harness.cli.planned import plan_from
    from harness.cli.progress import showing_progress
    from harness.engine.run import RunOptions, execute
    from harness.envs.cache import Cache
    from harness.execution.local import open_lab
    from harness.nightly.night import NightOptions, review, taking_turns
    from harness.nightly.webhook import Webhook
    from harness.nightly.workbench import Workbench
    from harness.report.diffs import render_diff
    from harness.report.findings import tally
    from harness.report.page_parts import Page

    hook = Webhook(webhook, webhook_format, webhook_timeout) if webhook else None
    if hook:
        hook.check()
    night = NightOptions(out or results / "latest", keep, not no_bisect, time_budget, hook)
    with (
        showing_progress() as progress,
        taking_turns(results, night.out, progress),
        open_lab(Cache(), progress, lab_maker(fleet)) as backend,
    ):
        backend.refresh_images()
        planned = plan_from(**planning)
        wanted = RunOptions(results, planned.arguments, jobs, not no_timing, time_budget, nightly=True)
        run = execute(planned.plan, wanted, backend, planned.catalog, progress)
        if run.nothing_judged:
            progress.warn("no cell could be judged tonight; the report says why")
        diff = review(run, Workbench(planned.series, backend, Path(run.folder), progress), night)
    click.echo(render_diff(diff, output_format))
    if output_format in ("table", "markdown"):
        page = Page(output_format)
        click.echo(
            f"\n{page.lines([tally(run)], bullet='')}\n{page.path('Report', str(night.out / 'report.html'))}"
        )
    return int(bool(diff.regressions))
