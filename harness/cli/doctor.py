from __future__ import annotations

import click

from harness.cli import options


@click.command(short_help="Say what this machine has, and what to install.")
@options.output_format
def doctor(output_format: str) -> None:
    """List this machine's devices, container engine and Pythons, with the cure for each that it lacks."""
    from dataclasses import asdict

    from harness.envs.cache import Cache
    from harness.envs.doctor import check_up
    from harness.report.formats import render_checks

    click.echo(render_checks([asdict(check) for check in check_up(Cache())], output_format))
