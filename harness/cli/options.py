"""The options that several commands share. Each one's Python name is the API's keyword."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from harness.cli.progress import log_to_stderr
from harness.report.run_formats import RUN_FORMATS

Command = TypeVar("Command", bound=Callable[..., Any])
TOLERANCE = click.FloatRange(0, 1e30)
SECONDS = click.FloatRange(0.001, 86400)
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
PEM = click.Path(exists=True, dir_okay=False)


def _group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Combine option decorators into one, which lists them in this order."""

    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _format_option(of_a_run: bool) -> Callable[[Command], Command]:
    formats = {name: each for name, each in RUN_FORMATS.items() if of_a_run or not each.runs_only}
    spellings = {spelling: name for name, each in formats.items() for spelling in (name, *each.aliases)}
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(list(spellings), case_sensitive=False),
        metavar=f"[{'|'.join(formats)}]",
        default="table",
        callback=lambda context, parameter, typed: spellings[typed],
        help="How to print the results.",
    )


def verbose() -> click.Option:
    """Return `-v`, which may come before a command's name or after it."""
    return click.Option(
        ["-v", "--verbose"],
        is_flag=True,
        expose_value=False,
        callback=lambda context, parameter, is_set: (
            is_set and context.find_root().with_resource(log_to_stderr())
        ),
        help="Log what is resolved, built, run and reused, with times, to stderr.",
    )


output_format = _format_option(of_a_run=False)
run_format = _format_option(of_a_run=True)
results = click.option(
    "--results", type=FOLDER, default="results", metavar="DIR", show_default=True, help="The folder of runs."
)
time_budget = click.option(
    "--time-budget",
    type=SECONDS,
    metavar="S",
    help="Spend at most this many seconds on timing. The default is 15 for each cell.",
)
timing = _group(click.option("--no-timing", is_flag=True, help="Check correctness only."), time_budget)
only = click.option(
    "--only",
    metavar="KEY=VALUE",
    multiple=True,
    help="Keep the cells that match. KEY is case, block, framework, version, device or config.",
)
running = _group(
    click.option(
        "--jobs",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Check this many cells at once. The default is the number of cores.",
    ),
    click.option("--timeout", type=SECONDS, metavar="S", help="Allow this many seconds for a load or a run."),
    click.option(
        "--isolation",
        type=click.Choice(["venv", "docker"], case_sensitive=False),
        help="Install the releases in virtual environments or in containers, whatever the matrix says.",
    ),
)
case = _group(
    click.option("--inputs", metavar="FILE", help="Read a model's inputs from this file, and generate none."),
    click.option(
        "--expected", metavar="FILE", help="Read a model's right outputs from this file, with no vote."
    ),
    click.option(
        "--shape",
        metavar="NAME=1,3,..",
        multiple=True,
        help="Set the shape of a generated input, or one axis.",
    ),
    click.option("--seed", metavar="N", help="Generate the inputs from this seed."),
    click.option(
        "--rtol", type=TOLERANCE, metavar="X", help="Set the relative tolerance of a model or folder."
    ),
    click.option(
        "--atol", type=TOLERANCE, metavar="X", help="Set the absolute tolerance of a model or folder."
    ),
)
bare_model = _group(
    case,
    click.option("--framework", metavar="NAME", multiple=True, help="Run a model on this framework."),
    click.option(
        "--version", metavar="V", multiple=True, help="Run a model on this release, a range, or all."
    ),
    click.option(
        "--device", metavar="NAME", multiple=True, help="Run a model on this device. The default is all here."
    ),
    click.option("--reference", metavar="V", help="Take a model's right outputs from this release."),
)
source = _group(
    click.argument("source", default="matrix.yaml"),
    only,
    running,
    bare_model,
    click.option("--config", metavar="KEY=VALUE", multiple=True, help="Run a model with this config key."),
)
series = _group(
    click.argument("source", default="matrix.yaml"),
    click.option("--framework", metavar="NAME", help="Pick the framework, where several match."),
    click.option("--device", metavar="NAME", help="Pick the device, where several match. A model gets cpu."),
    only,
    click.option("--config", metavar="KEY=VALUE", multiple=True, help="Set a config key."),
    click.option("--pre", is_flag=True, help="Take pre-releases and nightly builds too."),
    click.option("--index-url", metavar="URL", help="Take the releases from this index."),
    click.option("--extra-index-url", metavar="URL", multiple=True, help="Also look in this index."),
    click.option(
        "--find-links", metavar="DIR", multiple=True, help="Also look in this folder or page of wheels."
    ),
    case,
    running,
    output_format,
    results,
)
fleet = _group(
    click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers."),
    click.option(
        "--tls-ca-file", type=PEM, metavar="FILE", help="Trust this authority for a tls:// scheduler."
    ),
    click.option("--tls-cert", type=PEM, metavar="FILE", help="Show this certificate to a tls:// scheduler."),
    click.option("--tls-key", type=PEM, metavar="FILE", help="Read the certificate's key from this file."),
)
archive_limits = _group(
    click.option(
        "--max-mib",
        type=click.IntRange(min=1),
        default=4096,
        metavar="N",
        show_default=True,
        help="Refuse an archive that expands to more than this.",
    ),
    click.option(
        "--max-entries",
        type=click.IntRange(min=1),
        default=200_000,
        metavar="N",
        show_default=True,
        help="Refuse an archive that holds more files than this.",
    ),
)
