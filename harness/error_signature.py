"""Comparing frameworks' error messages by their words, without the names and numbers in them."""

from __future__ import annotations

import re

SOURCE_LINE = re.compile(r"\w+\.(?:cc|cpp|cu|h|hpp):\d+")
# These name tensors, neighbours, shapes and files, all of which change as a graph is cut.
PARTICULARS = re.compile(r"\S*/\S*|'[^'\n]*'|\"[^\"\n]*\"|\[[^\]\n]*\]|\{[^}\n]*\}|\w*\d\w*")
LEAST_SHARED = 0.6


def words_of(message: str) -> set[str]:
    """Return the words of a message, less paths, quoted names, shapes and numbers."""
    return set(re.findall(r"\w+", PARTICULARS.sub(" ", message)))


def is_same_error(first: str, second: str) -> bool:
    """Return whether two errors of one release were raised at the same place, in the same words."""
    places = [set(SOURCE_LINE.findall(each)) for each in (first, second)]
    return places[0] == places[1] and words_of(first) == words_of(second)


def is_like(first: str, second: str) -> bool:
    """Return whether errors of two releases share most of their words. Lines and wording drift over time."""
    return len(words_of(first) & words_of(second)) >= LEAST_SHARED * len(words_of(first))
