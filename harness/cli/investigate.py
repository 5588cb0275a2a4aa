"""The `bisect` and `diagnose` commands."""

from __future__ import annotations

from typing import Any

import click

from harness.cli import options
from harness.cli.progress import showing_progress


@click.command(short_help="Find the release that broke a model, and the one that fixes it.")
@click.option("--good", metavar="V", help="This release is right. It may be older or newer than --bad.")
@click.option("--bad", metavar="V", help="This release fails. Without --good, search on both sides of it.")
@click.option("--all", is_flag=True, help="Test every release, as happens without --bad.")
@click.option(
    "--within", "--version", "within", metavar="RANGE", multiple=True, help="Test only these releases."
)
@click.option("--latency", is_flag=True, help="Find where speed changed, among the releases that are right.")
@options.time_budget
@options.fleet
@options.series
def bisect(output_format: str, **keywords: Any) -> int:
    """Search the releases of one series of SOURCE, a matrix file (default matrix.yaml) or a model.

    Exits 0 with an answer, 1 without one, and 2 for bad input.
    """
    from harness.api import investigating
    from harness.report.investigations import render_bisection

    with showing_progress():
        found = investigating.bisect(**keywords)
    click.echo(render_bisection(found, output_format))
    return int(not found.answered)


@click.command(short_help="Find a workaround and the faulty operator, and write a reproducer.")
@click.option(
    "--version", metavar="V", help="This release fails. The default is the block's only one, or latest."
)
@click.option(
    "--out",
    type=options.FOLDER,
    default="reproducer",
    metavar="DIR",
    show_default=True,
    help="Write the reproducer in this folder.",
)
@click.option(
    "--budget",
    type=options.SECONDS,
    default=300.0,
    metavar="S",
    show_default=True,
    help="Spend at most this many seconds on trying flags, and as many on reducing the graph.",
)
@click.option(
    "--skip",
    type=click.Choice(["releases", "workarounds", "reduction"], case_sensitive=False),
    multiple=True,
    help="Leave a step out.",
)
@click.option("--within", metavar="RANGE", multiple=True, help="Test only these other releases.")
@options.series
def diagnose(output_format: str, **keywords: Any) -> int:
    """Diagnose one failing cell of SOURCE, a matrix file (default matrix.yaml) or a model.

    Exits 0 with a reproducer that works, 1 without one, and 2 for bad input.
    """
    from harness.api import investigating
    from harness.report.investigations import render_diagnosis

    with showing_progress():
        found = investigating.diagnose(**keywords)
    click.echo(render_diagnosis(found, output_format))
    return int(not found.answered)
