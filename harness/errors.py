"""The errors that are reported to the user in words, without a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Location:
    """A place in the user's input: a file and line, or a command-line option."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class BadInput(Exception):
    """The user's files or arguments are at fault. It has a `cause`, a `suggestion` and, if known, `where`."""

    def __init__(self, cause: str, suggestion: str, where: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.suggestion = suggestion
        self.where = where

    def __reduce__(self) -> tuple[object, ...]:
        # A process pool pickles the error, and would hang on one that can't be made again.
        return type(self), (self.cause, self.suggestion, self.where)

    def at(self, where: Location | None) -> BadInput:
        """Set the location, unless the error already has one."""
        self.where = self.where or where
        return self

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return f"{place}{self.cause}\n  {self.suggestion}"


@contextmanager
def placing(where: Location | None) -> Iterator[None]:
    """Give any BadInput that the block raises this location, unless it already has one."""
    try:
        yield
    except BadInput as error:
        raise error.at(where) from None


class Unavailable(Exception):
    """A device, a wheel or a working environment can't be had here, and no release is to blame.

    Its text is one line that gives the cause and what to do, followed by any log.
    """

    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(f"{' '.join(cause.split())}\n{log}".strip())
        self.cause = " ".join(cause.split())
        self.log = log

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.cause, self.log)


class MachineFault(Unavailable):
    """The machine ran out of disk, memory or threads, or ended a process. The environment may be sound."""


class InternalFault(Unavailable):
    """An environment can't be used because of a mistake in infermatrix or in an adapter."""


class DeviceUnavailable(Unavailable):
    """The environment works, but its device does not."""


class Aborted(Exception):
    """The run can't go on for a reason that is no cell's fault, such as a lost scheduler."""


class Interrupted(KeyboardInterrupt):
    """A run was stopped by Ctrl-C or SIGTERM. Its finished cells are in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.folder = folder


def closest(typed: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that `typed` is most likely a misspelling of, if any is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(typed.lower(), by_lower_case, cutoff=cutoff)
    # Swapped letters are the likeliest slip: `modle` is `model`, though nearer to `module`.
    matches.sort(key=lambda match: sorted(match) != sorted(typed.lower()))
    return by_lower_case[matches[0]] if matches else None


def suggest(typed: str, choices: Iterable[str]) -> str:
    """Return a sentence that lists the choices, and points to the closest."""
    names = list(dict.fromkeys(choices))
    listing = "The choices are: " + ", ".join(names[:25]) + (", ..." if len(names) > 25 else ".")
    match = closest(typed, names)
    return f"Did you mean '{match}'? {listing}" if match else listing
