"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from harness.domain.progress import Progress
from harness.domain.results import CellResult
from harness.report.text import one_line


def warn(text: str) -> None:
    click.echo(f"warning: {one_line(text)}", err=True)


class Lines:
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


class Bar:
    """Drawn only when something happens, so that no thread of ours runs beside a timed cell."""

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
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Lines()
        return
    bar = Bar()
    with bar.display:
        yield bar
