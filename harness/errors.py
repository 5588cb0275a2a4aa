"""Errors that are told to the user in words, without a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A place in the user's input: a file and line, or a command-line option."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class BadInput(Exception):
    """The user's files or arguments are at fault."""

    def __init__(self, cause: str, suggestion: str, where: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.suggestion = suggestion
        self.where = where

    def at(self, where: Location | None) -> BadInput:
        """Place an error raised by code that did not know which line it was serving."""
        self.where = self.where or where
        return self

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return f"{place}{self.cause}\n  {self.suggestion}"


@contextmanager
def placing(where: Location | None) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise error.at(where) from None


class Unavailable(Exception):
    """A device, a wheel or a working environment can't be had here. No release is to blame.

    Its text is one line with the cause and the cure, and then any log.
    """

    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(f"{' '.join(cause.split())}\n{log}".strip())
        self.cause = " ".join(cause.split())
        self.log = log


class DeviceUnavailable(Unavailable):
    """The environment works, and its device does not."""


class Aborted(Exception):
    """The run can't go on, through no fault of any cell's."""


def closest(typed: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(typed.lower(), by_lower_case, cutoff=cutoff)
    # Swapped letters are the likeliest slip: `modle` is `model`, though nearer to `module`.
    matches.sort(key=lambda match: sorted(match) != sorted(typed.lower()))
    return by_lower_case[matches[0]] if matches else None


def suggest(typed: str, choices: Iterable[str]) -> str:
    names = list(dict.fromkeys(choices))
    listing = "The choices are: " + ", ".join(names[:25]) + (", ..." if len(names) > 25 else ".")
    match = closest(typed, names)
    return f"Did you mean '{match}'? {listing}" if match else listing
