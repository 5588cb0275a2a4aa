"""Sections and lists of sentences, for a terminal or as Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from harness.report.text import markdown, one_line, wrapped


class Page:
    def __init__(self, output_format: str) -> None:
        self._is_markdown = output_format == "markdown"

    def lines(self, sentences: Sequence[str], bullet: str = "- ") -> str:
        if self._is_markdown:
            return "\n".join(bullet + markdown(one_line(each)) for each in sentences)
        return "\n".join(wrapped(one_line(each), bullet) for each in sentences)

    def path(self, label: str, path: str) -> str:
        """Never wrapped, so that it can be copied."""
        return f"{label}: {markdown(one_line(path)) if self._is_markdown else one_line(path)}"

    def section(self, title: str, sentences: Sequence[str], bullet: str = "- ") -> str:
        heading = f"### {markdown(title)}\n" if self._is_markdown else title
        return f"{heading}\n{self.lines(sentences, bullet)}" if sentences else ""
