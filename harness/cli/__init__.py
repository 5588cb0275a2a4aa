"""The `infermatrix` command. Each verb imports what it needs only when it runs."""

from __future__ import annotations

import gc
import io
import signal
import sys
import threading
from collections.abc import Sequence

import click

import harness
from harness.cli import (
    bisect,
    clean,
    diagnose,
    diff,
    doctor,
    export,
    init,
    merge,
    nightly,
    report,
    run,
    schema,
)
from harness.errors import Aborted, BadInput, Unavailable
from harness.report.text import printable

BAD_INPUT = 2
INTERRUPTED = 130


@click.group(
    commands=[
        run.run,
        bisect.bisect,
        diagnose.diagnose,
        nightly.nightly,
        diff.diff,
        report.report,
        export.export,
        merge.merge,
        init.init,
        doctor.doctor,
        clean.clean,
        schema.schema,
    ],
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
    except OSError as error:
        click.echo(f"error: {error}\n  Check the disk's free space and the folder's permissions.", err=True)
        return 1
    finally:
        gc.set_threshold(*thresholds)
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)
