"""Builds the table of all timings, of which the version-by-device tables show only the median and p90."""

from __future__ import annotations

from collections.abc import Iterator

from harness.domain.results import Run
from harness.report.grid import Grid
from harness.report.text import milliseconds, one_line

MAX_ROWS = 60
HEADERS = ["cell", "load", "compile", "first", "median", "p90", "p99", "peak MB", "rounds"]


def timing_tables(run: Run) -> Iterator[Grid]:
    """Yield the table of timings, or nothing if no cell was timed."""
    rows = []
    for cell in run.cells:
        if (timed := cell.latency) is not None and timed.first_ms is not None:
            times = (
                timed.load_ms,
                timed.compile_ms,
                timed.first_ms,
                timed.median_ms,
                timed.p90_ms,
                timed.p99_ms,
            )
            name = one_line(cell.id) + ("" if cell.status == "pass" else f" ({cell.status})")
            shown = ("-" if each is None else milliseconds(each) for each in times)
            rows.append([name, *shown, f"{timed.peak_memory_mb or 0:.0f}", str(len(timed.rounds_ms))])
    if rows:
        captions = (
            [f"These are the first {MAX_ROWS}. The JSON and CSV have them all."] if rows[MAX_ROWS:] else []
        )
        yield Grid("Timings, in ms", captions, HEADERS, rows[:MAX_ROWS])
