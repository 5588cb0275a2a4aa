"""Options that several verbs share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
AMOUNT = click.FloatRange(0, 1e30)
FORMAT_NAMES = {"table": "table", "terminal": "table", "markdown": "markdown", "md": "markdown"}
FORMAT_NAMES |= {"csv": "csv", "json": "json"}


def _format_option(*more: str) -> Callable[[Command], Command]:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice([*FORMAT_NAMES, *more], case_sensitive=False),
        metavar=f"[{'|'.join(dict.fromkeys([*FORMAT_NAMES.values(), *more]))}]",
        default="table",
        callback=lambda context, parameter, typed: FORMAT_NAMES.get(typed, typed),
        help="How to print the results.",
    )


def output_format(command: Command) -> Command:
    return _format_option()(command)


def run_format(command: Command) -> Command:
    return _format_option("html", "junit")(command)


results = click.option(
    "--results",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    metavar="DIR",
    show_default=True,
    help="The folder of runs.",
)
time_budget = click.option(
    "--time-budget",
    type=click.FloatRange(0.001, 86400),
    metavar="S",
    help="Seconds for timing in all. Default: 15 for each cell.",
)
only = click.option(
    "--only", metavar="KEY=VALUE", multiple=True, help="case, block, framework, version, device, config."
)


def stacked(command: Command, *options: Callable[[Command], Command]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def running(command: Command) -> Command:
    return stacked(
        command,
        click.option(
            "--jobs",
            type=click.IntRange(1, 1024),
            metavar="N",
            help="Cells, and builds, at once. Default: cores.",
        ),
        click.option(
            "--timeout", type=click.FloatRange(0.001, 86400), metavar="S", help="Seconds for a load or a run."
        ),
        click.option(
            "--isolation",
            type=click.Choice(["venv", "docker"], case_sensitive=False),
            help="Where releases are installed. Default: as the matrix says.",
        ),
    )


def case_options(command: Command) -> Command:
    return stacked(
        command,
        click.option("--inputs", metavar="FILE", help="For a model: a file of tensors. Default: generated."),
        click.option("--expected", metavar="FILE", help="For a model: the right outputs. Default: voted."),
        click.option("--shape", "shapes", metavar="NAME=1,3,..", multiple=True, help="For generated inputs."),
        click.option("--seed", metavar="N", help="For generated inputs."),
        click.option("--rtol", type=AMOUNT, metavar="X", help="For a model or folder: relative tolerance."),
        click.option("--atol", type=AMOUNT, metavar="X", help="For a model or folder: absolute tolerance."),
    )


def planning(command: Command) -> Command:
    """With SOURCE, what `plan_from` takes; and `--jobs`."""
    config = click.option("--config", metavar="KEY=VALUE", multiple=True, help="For a model: a config key.")
    return stacked(command, only, running, model_options, config)


def timing(command: Command) -> Command:
    return stacked(
        command, click.option("--no-timing", is_flag=True, help="Check correctness only."), time_budget
    )


def model_options(command: Command) -> Command:
    """They fill a ModelOptions."""
    return stacked(
        command,
        case_options,
        click.option("--framework", "frameworks", metavar="NAME", multiple=True, help="For a model."),
        click.option(
            "--version", "versions", metavar="V", multiple=True, help="For a model: a release, range, or all."
        ),
        click.option(
            "--device", "devices", metavar="NAME", multiple=True, help="For a model. Default: all here."
        ),
    )
