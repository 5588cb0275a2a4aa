"""Parse just enough of a Dockerfile to find its base images and to add lines to its stages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

VARIABLE = re.compile(r"\$(?:\{(\w+)(?::([-+])([^}]*))?\}|(\w+))")


def instructions(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each instruction as its original text, with continuation lines, and as a list of words."""
    lines: list[str] = []
    for line in text.splitlines():
        lines.append(line)
        is_comment_or_blank = not line.strip() or line.lstrip().startswith("#")
        if (is_comment_or_blank and len(lines) > 1) or (
            not is_comment_or_blank and line.rstrip().endswith("\\")
        ):
            continue
        yield "\n".join(lines), _words(lines)
        lines = []
    yield "\n".join(lines), _words(lines)


def _words(lines: Sequence[str]) -> list[str]:
    code = (line.rstrip().removesuffix("\\") for line in lines if not line.lstrip().startswith("#"))
    first, *rest = "".join(code).split() or [""]
    return [first.upper(), *rest]


def with_lines_in_each_stage(text: str, added: Sequence[str]) -> str:
    """Return the Dockerfile with the lines `added` after each FROM."""
    return "\n".join(
        "\n".join([raw, *added]) if words[0] == "FROM" else raw for raw, words in instructions(text)
    )


def reads_context(text: str) -> bool:
    """Return whether any COPY or ADD reads from the build context."""
    copies = (words for _, words in instructions(text) if words[0] in ("COPY", "ADD"))
    return any(not any(word.startswith("--from") for word in words) for words in copies)


def images_named(text: str, arguments: Mapping[str, str]) -> Iterator[str]:
    """Yield the names after FROM and `--from`, with arguments expanded.

    Some may name stages and not images.
    """
    values: dict[str, str] = {}
    for _, (keyword, *words) in instructions(text):
        if keyword == "ARG":
            for name, _, default in (word.partition("=") for word in words):
                values[name] = (
                    arguments.get(name) or _expanded(default.strip("\"'"), values) or values.get(name, "")
                )
        elif keyword == "FROM":
            yield _expanded(next((word for word in words if not word.startswith("--")), ""), values)
        elif keyword == "COPY":
            yield from (_expanded(word[7:], values) for word in words if word.startswith("--from="))


def _expanded(text: str, values: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        found = values.get(match[1] or match[4], "")
        return (found or match[3]) if match[2] == "-" else (found and match[3]) if match[2] == "+" else found

    return VARIABLE.sub(value, text)
