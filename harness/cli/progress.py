"""What goes to stderr: progress as a bar on a terminal and as lines elsewhere, warnings, and the log."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from harness.api.progress import reporting_to
from harness.log import LOG
from harness.report.text import one_line

if TYPE_CHECKING:
    from harness.domain.results import CellResult


def warn(text: str) -> None:
    """Print a warning to stderr."""
    click.echo(f"warning: {one_line(text)}", err=True)


class LineProgress:
    """Prints a line for each step, for a log file."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._phase, self._done, self._of_total = "", 0, ""

    def begin(self, phase: str, total: int | None) -> None:
        self._phase, self._done, self._of_total = phase, 0, "" if total is None else f"/{total}"

    def advance(self, result: CellResult) -> None:
        with self._guard:
            self._done += 1
            self.say(f"{self._phase} {self._done}{self._of_total} {result.id}: {result.status}")

    def say(self, activity: str) -> None:
        click.echo(one_line(activity), err=True)

    def warn(self, text: str) -> None:
        warn(text)


class BarProgress:
    """Shows a bar. It is redrawn only when something happens, so that no thread runs beside a timed cell."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        self.display = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(bar_width=20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn(
                "{task.fields[activity]}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            expand=True,
        )
        self._task = self.display.add_task("preparing", total=None, activity="")

    def begin(self, phase: str, total: int | None) -> None:
        self.display.remove_task(self._task)
        self._task = self.display.add_task(phase, total=total, activity="")

    def advance(self, result: CellResult) -> None:
        self.display.advance(self._task)
        self.say(f"{result.id}: {result.status}")

    def say(self, activity: str) -> None:
        self.display.update(self._task, activity=one_line(activity), refresh=True)

    def warn(self, text: str) -> None:
        self.display.console.print(f"warning: {one_line(text)}", markup=False, highlight=False, emoji=False)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the API's progress as a bar, if stderr is a terminal and no log is being written to it."""
    if not sys.stderr.isatty() or any(isinstance(each, _StderrHandler) for each in LOG.handlers):
        yield
        return
    bar = BarProgress()
    with bar.display, reporting_to(bar):
        yield


class _StderrHandler(logging.Handler):
    """Writes each record on one line, after the seconds since logging began."""

    def __init__(self) -> None:
        super().__init__()
        self._started = time.time()

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"[{record.created - self._started:7.2f} s] {one_line(record.getMessage())}", err=True)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Show the log, as `-v` asks. Given twice, it still shows each record once."""
    handler, level = _StderrHandler(), LOG.level
    if not any(isinstance(each, _StderrHandler) for each in LOG.handlers):
        LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)
