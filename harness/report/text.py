"""Names and messages come from models and frameworks. They stay plain text in every format."""

from __future__ import annotations

import re
from collections.abc import Sequence

ESCAPE_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def printable(text: str) -> str:
    return "".join(each if each.isprintable() or each == "\n" else " " for each in ESCAPE_CODES.sub("", text))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def shortened(text: str, limit: int) -> str:
    """Its two ends, since a framework puts the cause after a long source location."""
    line = one_line(text)
    return line if len(line) <= limit else f"{line[: limit // 3]} ... {line[-(limit * 2 // 3) :]}"


def markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~&#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", lambda match: "\\" + match[0], text)


def no_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    line = one_line(value)
    return "'" + line if line.startswith(("=", "+", "-", "@")) else line


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")
