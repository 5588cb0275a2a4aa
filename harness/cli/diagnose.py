from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from harness.cli.series import bench_for, series_options, split_versions
from harness.errors import BadInput, Location


@click.command(short_help="Find a workaround and the guilty operator, and write a reproducer.")
@click.option(
    "--version", metavar="V", help="The release that fails. Default: the block's only one, or latest."
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="reproducer",
    metavar="DIR",
    show_default=True,
    help="Where to write the reproducer.",
)
@click.option(
    "--budget",
    type=click.FloatRange(0.001, 86400),
    default=300.0,
    metavar="S",
    show_default=True,
    help="Seconds for trying flags, and as many for reducing.",
)
@click.option(
    "--skip",
    type=click.Choice(["releases", "workarounds", "reduction"], case_sensitive=False),
    multiple=True,
    help="Leave a step out.",
)
@click.option("--within", metavar="RANGE", multiple=True, help="Test only these other releases.")
@series_options
def diagnose(
    version: str | None,
    out: Path,
    budget: float,
    skip: tuple[str, ...],
    within: tuple[str, ...],
    only: tuple[str, ...],
    output_format: str,
    **options: Any,
) -> int:
    """Diagnose one failing cell of SOURCE, a matrix file (default matrix.yaml) or a model.

    Exits 0 with a reproducer that works, 1 without one, and 2 for bad input.
    """
    from harness.investigate.diagnosis import Request, diagnose_cell
    from harness.investigate.releases import ReleaseList
    from harness.matrix.series import only_version
    from harness.report.investigations import render_diagnosis
    from harness.reproducer.folder import check_destination

    typed, selectors = split_versions(only)
    typed = list(dict.fromkeys([version, *typed] if version else typed))
    if len(typed) > 1:
        raise BadInput("several releases are given", "Name the one that fails.", Location("--version"))
    with bench_for(only=selectors, **options) as bench:
        series = bench.series
        check_destination(out, bench.user_files)
        named = typed[0] if typed else only_version(series)
        entries = None
        if not series.holds_one_release:
            timeline = ReleaseList(series, bench.backend.engine)
            named = timeline.find(named, "--version")
            entries = timeline.entries([named], within)
        found = diagnose_cell(bench, Request(named, entries, out, budget, skip))
    click.echo(render_diagnosis(found, output_format))
    return int(not found.answered)
