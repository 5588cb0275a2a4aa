"""The formats in which a run can be printed. The choices of `--format` come from this table.

To add a format, write a function that matches `RunRenderer` and add a line to `RUN_FORMATS`.
`--help` imports this module, so renderers are named here and imported only when they are used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from harness.domain.results import Run


class RenderOptions(NamedTuple):
    """What a renderer may use besides the run."""

    colour: bool = False
    history: Iterable[Run] = ()
    """Earlier runs of the same source. They are read from disk only if the renderer iterates over them."""


RunRenderer = Callable[["Run", RenderOptions], Iterable[str]]
"""A renderer yields the report in pieces, so that a large run need not be in memory all at once."""


class RunFormat(NamedTuple):
    """One value of `--format`."""

    renderer: str
    """The `RunRenderer`, written as `module:function`."""
    aliases: tuple[str, ...] = ()
    runs_only: bool = True
    """False if every other command (`bisect`, `diff`, `run --dry-run` and so on) has this format too."""


RUN_FORMATS: Mapping[str, RunFormat] = {
    "table": RunFormat("harness.report.pages:render_terminal", aliases=("terminal",), runs_only=False),
    "markdown": RunFormat("harness.report.pages:render_markdown", aliases=("md",), runs_only=False),
    "csv": RunFormat("harness.report.formats:render_csv", runs_only=False),
    "json": RunFormat("harness.report.formats:render_json", runs_only=False),
    "html": RunFormat("harness.report.html.page:render_html"),
    "junit": RunFormat("harness.report.junit:render_junit"),
}
