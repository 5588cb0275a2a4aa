"""Formats sections and lists of sentences, for a terminal or as Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from harness.report.text import markdown, one_line, wrapped


class Page:
    """Formats text as Markdown if `output_format` is `markdown`, and otherwise for a terminal."""

    def __init__(self, output_format: str) -> None:
        self._is_markdown = output_format == "markdown"

    def lines(self, sentences: Sequence[str], bullet: str = "- ") -> str:
        """Return the sentences as a list."""
        if self._is_markdown:
            return "\n".join(bullet + markdown(one_line(each)) for each in sentences)
        return "\n".join(wrapped(one_line(each), bullet) for each in sentences)

    def path(self, label: str, path: str) -> str:
        """Return a labelled path. It is never wrapped, so that it can be copied."""
        return f"{label}: {markdown(one_line(path)) if self._is_markdown else one_line(path)}"

    def section(self, title: str, sentences: Sequence[str], bullet: str = "- ") -> str:
        """Return the sentences under a heading, or nothing if there are no sentences."""
        heading = f"### {markdown(title)}\n" if self._is_markdown else title
        return f"{heading}\n{self.lines(sentences, bullet)}" if sentences else ""
