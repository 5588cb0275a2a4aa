"""The `infermatrix` command. Each subcommand parses its options, calls `harness.api`, and prints.

A subcommand imports what it needs only when it runs, so that `--help` stays quick.
"""

from __future__ import annotations

import gc
import io
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

import click

import harness
from harness.api.progress import reporting_to
from harness.cli import admin, investigate, nightly, options, results, run
from harness.cli.progress import LineProgress
from harness.errors import Aborted, BadInput, Unavailable
from harness.report.text import printable

BAD_INPUT = 2
INTERRUPTED = 130
COMMANDS = (
    run.run,
    investigate.bisect,
    investigate.diagnose,
    nightly.nightly,
    nightly.diff,
    results.report,
    results.export,
    results.merge,
    admin.init,
    admin.doctor,
    admin.clean,
    admin.schema,
)
for each in COMMANDS:
    each.params.append(options.verbose())


@click.group(
    commands=COMMANDS,
    params=[options.verbose()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(harness.__version__, prog_name="infermatrix")
def command() -> None:
    """Run one model on many releases and devices of inference frameworks, and see where it is wrong."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main_thread else None
    # Imports make many objects and no garbage, and looking through them is a fifth of the start.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, *thresholds[1:])
    try:
        with reporting_to(LineProgress()):
            return int(command.main(arguments, "infermatrix", standalone_mode=False) or 0)
    except BadInput as error:
        click.echo(f"error: {printable(str(error))}", err=True)
        return BAD_INPUT
    except Unavailable as error:
        click.echo(f"error: {printable(error.cause)}", err=True)
        return 1
    except Aborted as error:
        click.echo(f"error: {printable(str(error))}", err=True)
        return 1
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return INTERRUPTED
    except Exception as error:
        click.echo(f"error: {printable(_explain(error))}", err=True)
        return 1
    finally:
        gc.set_threshold(*thresholds)
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def _explain(error: Exception) -> str:
    """Say whether an unexpected exception is the machine's fault or our own."""
    import tempfile
    import traceback

    from harness.envs.machine_faults import cause_of_error

    last_line = "".join(str(error).strip().splitlines()[-1:])
    if cause := cause_of_error(error):
        return f"infermatrix could not go on, because {cause}\n  {type(error).__name__}: {last_line}"
    if isinstance(error, OSError):
        return f"{error}\n  Check the disk's free space and the folder's permissions."
    advice = "No release is to blame. Please report it"
    with (
        suppress(OSError),
        tempfile.NamedTemporaryFile("w", prefix="infermatrix-", suffix=".txt", delete=False) as file,
    ):
        traceback.print_exception(error, file=file)
        advice += f", with the traceback in {file.name}"
    return f"infermatrix itself failed: {type(error).__name__}: {last_line}\n  {advice}"
