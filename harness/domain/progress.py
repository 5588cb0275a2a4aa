"""The interface through which a long operation tells the user how far it has got."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from harness.log import LOG

if TYPE_CHECKING:
    from harness.domain.results import CellResult


class Progress(Protocol):
    """A receiver of progress. Its methods may be called from any thread."""

    def begin(self, phase: str, total: int | None) -> None:
        """Start a phase that will finish `total` cells, or an unknown number of them."""

    def advance(self, result: CellResult) -> None:
        """Count one cell of the current phase as finished."""

    def say(self, activity: str) -> None:
        """Show what is being done at the moment."""

    def warn(self, text: str) -> None:
        """Report a problem that does not stop the operation."""


class NoProgress:
    """Shows nothing. Warnings go to the log, where a program can pick them up."""

    def begin(self, phase: str, total: int | None) -> None:
        pass

    def advance(self, result: CellResult) -> None:
        pass

    def say(self, activity: str) -> None:
        pass

    def warn(self, text: str) -> None:
        LOG.warning("%s", text)
