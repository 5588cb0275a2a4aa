"""Helpers for writing sentences, and for keeping text from models and frameworks plain in every format."""

from __future__ import annotations

import re
import shutil
import textwrap
from collections.abc import Sequence

WIDEST = 110
ESCAPE_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
MARKUP = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=www)\.")
BLOCK_START = re.compile(r"(?m)^ *(?:(?:[-+]|\d+[.)])(?= )|[-=](?=[-=]{2}))")
# GitHub finds mentions, issues, addresses and emoji after parsing, so a backslash can't escape them.
AFTER_PARSING = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=[a-z+][\w+-]*:(?!:))(?<!::)")
WORD_JOINER = "\u2060"


def printable(text: str) -> str:
    """Remove terminal escape codes, and replace other control characters, except newlines, with spaces."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each == "\n" else " " for each in ESCAPE_CODES.sub("", text))


def one_line(text: str) -> str:
    """Return the text as one printable line, with single spaces."""
    return " ".join(printable(text).split())


def shortened(text: str, limit: int) -> str:
    """Cut a long message in the middle, since frameworks put the cause after a long source location."""
    line = one_line(text)
    if len(line) <= limit:
        return line
    start, end = line[: limit // 3 + 1], line[-(limit * 2 // 3) - 1 :]
    # The cut falls between two words, unless a part is one long word.
    return f"{start.rpartition(' ')[0] or start} ... {end.partition(' ')[2] or end}"


def markdown(text: str) -> str:
    """Escape the text so that GitHub shows it literally."""
    escaped = MARKUP.sub(lambda match: "\\" + match[0], text)
    escaped = BLOCK_START.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", escaped)
    return AFTER_PARSING.sub(lambda match: match[0] + WORD_JOINER, escaped)


def no_formula(value: object) -> object:
    """Put a quote before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    line = one_line(value)
    return "'" + line if line.startswith(("=", "+", "-", "@")) else line


def joined(words: Sequence[str]) -> str:
    """Join words as in `a, b and c`."""
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in `1 cell` or `2 cells`."""
    return f"{number} {noun}" + ("" if number == 1 else "s")


def sentence(text: str) -> str:
    """End the text with exactly one full stop."""
    return text.rstrip(". ") + "."


def capitalised(text: str) -> str:
    """Start the text with a capital letter, unless its first word is a file name such as `repro.py`."""
    return text if re.match(r"\w+\.\w", text) else text[:1].upper() + text[1:]


def releases_named(names: Sequence[str]) -> str:
    """List up to four releases by name, and give more as a count and a range."""
    return joined(names) if len(names) <= 4 else f"{len(names)} releases from {names[0]} to {names[-1]}"


def milliseconds(value: float) -> str:
    """Format a time to about three significant digits, without its unit."""
    return f"{value:.{3 if value < 1 else 2 if value < 10 else 1 if value < 100 else 0}f}"


def wrapped(text: str, bullet: str = "") -> str:
    """Wrap a paragraph to the terminal's width, without breaking words or paths."""
    width = min(shutil.get_terminal_size((WIDEST, 24)).columns, WIDEST)
    wrapper = textwrap.TextWrapper(width, bullet, " " * len(bullet), break_long_words=False)
    wrapper.break_on_hyphens = False
    return wrapper.fill(text)
