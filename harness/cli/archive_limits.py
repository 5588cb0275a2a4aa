"""The options of the verbs that open archives."""

from __future__ import annotations

import click

from harness.cli.options import Command, stacked


def archive_limits(command: Command) -> Command:
    return stacked(
        command,
        click.option(
            "--max-mib",
            type=click.IntRange(min=1),
            default=4096,
            metavar="N",
            show_default=True,
            help="The most that an archive may expand to.",
        ),
        click.option(
            "--max-entries",
            type=click.IntRange(min=1),
            default=200_000,
            metavar="N",
            show_default=True,
            help="The most files that an archive may hold.",
        ),
    )
