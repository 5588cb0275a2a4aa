"""Renders a run for people to read, in a terminal or as Markdown."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tabulate import tabulate

from harness.domain.results import CellResult, Run
from harness.domain.status import FAILURES
from harness.report.findings import findings, tally
from harness.report.grid import Grid, StatusText, grids
from harness.report.machine_labels import machines_named
from harness.report.run_formats import RenderOptions
from harness.report.summary import is_large, summarise
from harness.report.text import markdown, one_line, wrapped
from harness.report.timings import timing_tables

GREEN, RED, YELLOW, DIM = 32, 31, 33, 2


def render_terminal(run: Run, options: RenderOptions) -> Iterator[str]:
    """Yield the report for `--format table`."""
    yield terminal_page(run, options.colour) + "\n"


def render_markdown(run: Run, options: RenderOptions) -> Iterator[str]:
    """Yield the report for `--format markdown`."""
    yield markdown_page(run) + "\n"


def terminal_page(run: Run, colour: bool) -> str:
    """Return the tables, the findings, the totals and the run's folder, for a terminal."""
    tables, sentences = _contents(run, _coloured if colour else _status)
    parts = [
        "\n".join([grid.title, *map(wrapped, grid.captions), "", as_text(grid, "simple")]) for grid in tables
    ]
    parts.append("\n".join(wrapped(sentence, "- ") for sentence in sentences))
    # The totals come last and are not wrapped, so that the last line of a log says how the run went.
    parts.append("\n".join([wrapped(_method(run)), f"Results and logs: {one_line(run.folder)}", tally(run)]))
    return "\n\n".join(filter(None, parts))


def markdown_page(run: Run) -> str:
    """Return the tables, the findings and the totals as GitHub Markdown."""
    tables, sentences = _contents(run, _status)
    parts = []
    for grid in tables:
        parts += [f"### {markdown(grid.title)}", *map(markdown, grid.captions)]
        parts.append(as_text(grid, "github", markdown))
    parts.append("\n".join(f"- {markdown(sentence)}" for sentence in sentences))
    return "\n\n".join(filter(None, [*parts, markdown(_method(run)), tally(run)]))


def _contents(run: Run, status_text: StatusText) -> tuple[list[Grid], list[str]]:
    """Return the tables and the sentences. A run of many cases gets a summary instead of a table for each."""
    if is_large(run):
        return summarise(run)
    return [*grids(run, status_text), *timing_tables(run)], findings(run)


def as_text(grid: Grid, style: str, escape: Callable[[str], str] = str) -> str:
    """Format a table in one of tabulate's styles."""
    headers, *rows = (list(map(escape, row)) for row in (grid.headers, *grid.rows))
    # Parsed as numbers, version 1.20 would print as 1.2.
    return tabulate(rows, headers, tablefmt=style, disable_numparse=True)


def _status(cell: CellResult) -> str:
    return cell.status


def _coloured(cell: CellResult) -> str:
    code = (
        GREEN
        if cell.status == "pass"
        else DIM
        if cell.status not in FAILURES
        else YELLOW
        if cell.known
        else RED
    )
    return f"\x1b[{code}m{cell.status}\x1b[0m"


def _method(run: Run) -> str:
    """Say which machines the run used, and what its times are."""
    machine = machines_named(run)
    is_timed = not is_large(run) and any(cell.latency for cell in run.cells)
    return one_line(
        f"Times are median / p90 after warm-up, on {machine}." if is_timed else f"Run on {machine}."
    )
