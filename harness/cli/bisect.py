from __future__ import annotations

from typing import Any

import click

from harness.cli.fleet import fleet_options
from harness.cli.options import time_budget
from harness.cli.series import bench_for, series_options, split_versions
from harness.errors import BadInput, Location


@click.command(short_help="Find the release that broke a model, and the one that fixes it.")
@click.option("--good", metavar="V", help="A release that is right, older or newer than --bad.")
@click.option("--bad", metavar="V", help="A release that fails. Alone: find where it came in and was fixed.")
@click.option("--all", "everything", is_flag=True, help="Test every release, as without --bad.")
@click.option("--within", "--version", "within", metavar="RANGE", multiple=True, help="Only these releases.")
@click.option("--latency", is_flag=True, help="Find where speed changed, among the releases that are right.")
@time_budget
@fleet_options
@series_options
def bisect(
    good: str | None,
    bad: str | None,
    everything: bool,
    within: tuple[str, ...],
    latency: bool,
    time_budget: float | None,
    only: tuple[str, ...],
    output_format: str,
    **options: Any,
) -> int:
    """Search the releases of one series of SOURCE, a matrix file (default matrix.yaml) or a model.

    Exits 0 with an answer, 1 without one, and 2 for bad input.
    """
    from harness.investigate.bisection import bisect_releases
    from harness.investigate.latency_bisection import bisect_speed
    from harness.investigate.releases import ReleaseList
    from harness.report.investigations import render_bisection

    typed, selectors = split_versions(only)
    with bench_for(only=selectors, **options) as bench:
        if bench.series.holds_one_release:
            hint = "Put {version} in its `image` or `interpreter`, or pick a block that installs wheels."
            raise BadInput(f"the block '{bench.series.block.label}' holds just one release", hint)
        timeline = ReleaseList(bench.series, bench.backend.engine)
        good, bad = good and timeline.find(good, "--good"), bad and timeline.find(bad, "--bad")
        if good is not None and good == bad:
            raise BadInput(f"{good} is given as both good and bad", "Leave out --good.", Location("--good"))
        bench.references.trusted = bench.series.cell(good) if good else None
        entries = timeline.entries([end for end in (good, bad) if end], [*within, *typed])
        if latency:
            found = bisect_speed(bench, entries, good or None, bad or None, everything, time_budget)
        else:
            found = bisect_releases(bench, bench.series, entries, good or None, bad or None, everything)
    click.echo(render_bisection(found, output_format))
    return int(not found.answered)
