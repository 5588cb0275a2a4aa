"""Parsers for config values.

The matrix keeps every scalar as the text that was typed. A parser takes that text, or a list or a mapping
of such texts, and returns the value for the adapter or raises BadInput.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from harness.errors import BadInput, suggest

Parser = Callable[[object], Any]
BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def text(typed: object) -> str:
    """Parse one value as plain text."""
    if not isinstance(typed, str):
        found = "nothing" if typed is None else "a list" if isinstance(typed, list) else "a mapping"
        raise BadInput(f"expected one value, found {found}", "Write it as `key: value`.")
    return typed


def switch(typed: object) -> bool:
    """Parse true, false, yes, no, on, off, 1 or 0 as a boolean."""
    words = {**BOOLEAN_WORDS, "1": True, "0": False}
    if text(typed).lower() not in words:
        raise BadInput(f"'{typed}' is neither on nor off", "Write true or false.")
    return words[text(typed).lower()]


def count(typed: object) -> int:
    """Parse a whole number from 1 to 9999."""
    if not re.fullmatch(r"[1-9][0-9]{0,3}(\.0)?", text(typed)):
        raise BadInput(f"'{typed}' is not a count", "Write a whole number from 1 to 9999.")
    return int(float(text(typed)))


def count_or_zero(typed: object) -> int:
    """Parse a whole number from 0 to 9999."""
    return 0 if typed == "0" else count(typed)


def names(typed: object) -> list[str]:
    """Parse one name or a list of names as a list."""
    return [text(item) for item in (typed if isinstance(typed, list) else [typed])]


def one_of(*choices: str, aliases: Mapping[str, str] | None = None) -> Parser:
    """Return a parser that accepts the choices in any letter case, and their lower-case aliases."""

    def parse(typed: object) -> str:
        spellings = {**{choice.lower(): choice for choice in choices}, **(aliases or {})}
        if text(typed).lower() not in spellings:
            raise BadInput(f"unknown value '{typed}'", suggest(text(typed), choices))
        return spellings[text(typed).lower()]

    return parse


def booleans_as(true: str, false: str) -> Parser:
    """Return a parser for text that replaces YAML's words for true and false with the framework's own."""

    def parse(typed: object) -> str:
        meaning = BOOLEAN_WORDS.get(text(typed).lower())
        return text(typed) if meaning is None else true if meaning else false

    return parse


def mapping_of(parse_value: Parser) -> Parser:
    """Return a parser for a mapping whose values are read by `parse_value`."""

    def parse(typed: object) -> dict[str, Any]:
        if not isinstance(typed, dict):
            raise BadInput("expected a mapping", "Write it as `{name: value}`, with a space after the colon.")
        return {key: parse_value(value) for key, value in typed.items()}

    return parse


def variables(typed: object) -> dict[str, str]:
    """Parse a mapping of environment variables."""
    parsed: dict[str, str] = mapping_of(text)(typed)
    for name in parsed:
        if not name or "=" in name:
            raise BadInput(f"'{name}' can't name a variable", "Write it as `env: {NAME: value}`.")
    return parsed
