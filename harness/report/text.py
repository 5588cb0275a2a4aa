"""Names and messages come from models and frameworks. They stay plain text in every format."""

from __future__ import annotations

import re
import shutil
import textwrap
from collections.abc import Sequence

WIDEST = 110
ESCAPE_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
MARKUP = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=www)\.")
BLOCK_START = re.compile(r"(?m)^ *(?:(?:[-+]|\d+[.)])(?= )|[-=](?=[-=]{2}))")
# GitHub finds mentions, issues, addresses and emoji in parsed text, where a backslash is long gone.
AFTER_PARSING = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=[a-z+][\w+-]*:(?!:))(?<!::)")
WORD_JOINER = "\u2060"


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each == "\n" else " " for each in ESCAPE_CODES.sub("", text))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def shortened(text: str, limit: int) -> str:
    """Its two ends, since a framework puts the cause after a long source location."""
    line = one_line(text)
    return line if len(line) <= limit else f"{line[: limit // 3]} ... {line[-(limit * 2 // 3) :]}"


def markdown(text: str) -> str:
    escaped = MARKUP.sub(lambda match: "\\" + match[0], text)
    escaped = BLOCK_START.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", escaped)
    return AFTER_PARSING.sub(lambda match: match[0] + WORD_JOINER, escaped)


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


def sentence(text: str) -> str:
    return text.rstrip(". ") + "."


def releases_named(names: Sequence[str]) -> str:
    return joined(names) if len(names) <= 4 else f"{len(names)} releases from {names[0]} to {names[-1]}"


def milliseconds(value: float) -> str:
    return f"{value:.{3 if value < 1 else 2 if value < 10 else 1 if value < 100 else 0}f}"


def wrapped(text: str, bullet: str = "") -> str:
    width = min(shutil.get_terminal_size((WIDEST, 24)).columns, WIDEST)
    wrapper = textwrap.TextWrapper(width, bullet, " " * len(bullet), break_long_words=False)
    wrapper.break_on_hyphens = False
    return wrapper.fill(text)
