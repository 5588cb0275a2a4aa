"""Builds the version-by-device tables for a terminal and for Markdown, one for each case and block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.domain.results import CellResult, Latency, Run
from harness.domain.symptoms import specific_symptoms
from harness.report.machine_labels import MachineLabels, grouped, lacks_device
from harness.report.pivot import release_rows, row_name, table_captions, table_title
from harness.report.text import milliseconds, one_line

StatusText = Callable[[CellResult], str]
"""A function that returns a cell's status as text, perhaps in colour."""


@dataclass(frozen=True)
class Grid:
    """A table of text, with a title and the sentences that go above it."""

    title: str
    captions: list[str]
    headers: list[str]
    rows: list[list[str]]


def grids(run: Run, status_text: StatusText) -> Iterator[Grid]:
    """Yield a table for each case and block of the run."""
    labels = MachineLabels(run)
    undescribed = grouped(run.cells, lambda cell: cell.case)
    for (case, block), cells in grouped(run.cells, lambda cell: (cell.case, cell.block)).items():
        # Only the first table of a case has its captions.
        captions = (
            table_captions(undescribed.pop(case), run.header.cases.get(case)) if case in undescribed else []
        )
        title = one_line(table_title(case, block, cells[0].framework))
        yield Grid(title, list(map(one_line, captions)), *_table(cells, labels, status_text))


def _table(
    cells: Sequence[CellResult], labels: MachineLabels, status_text: StatusText
) -> tuple[list[str], list[list[str]]]:
    """Return the headers and the rows for the cells of one case and block."""
    columns = _columns(cells, labels)
    header_of = {cell.id: header for header, column in columns.items() for cell in column}
    shown = [cell for cell in cells if cell.id in header_of]
    needs_host = {header for header, column in columns.items() if _times_need_hosts(column)}

    def text_of(column: Sequence[CellResult], version: str) -> str:
        texts = []
        for cell in column if any(cell.machine for cell in column) else column[-1:]:
            host = _timed_on(cell) if header_of[cell.id] in needs_host else None
            texts.append(
                _describe(
                    cell, version, status_text, [labels.build(cell), f"timed on {host}" if host else ""]
                )
            )
        return "; ".join(dict.fromkeys(texts)) or "-"

    rows = [
        [one_line(row.version), row.config, *(text_of(column, row.version) for column in row.columns)]
        for row in release_rows(
            shown, _row_key(shown, labels), lambda cell: header_of[cell.id], list(columns)
        )
    ]
    if all(row[1] == "default" for row in rows):
        return ["version", *columns], [[row[0], *row[2:]] for row in rows]
    return ["version", "config", *columns], rows


def _columns(cells: Sequence[CellResult], labels: MachineLabels) -> dict[str, list[CellResult]]:
    """Group the cells by column header, with the CPU first.

    A machine gets no column for a device that it lacks. A device that every machine lacks gets one column.
    """
    columns: dict[str, list[CellResult]] = {}
    devices = grouped(cells, lambda cell: cell.device)
    for device in sorted(devices, key=lambda device: device != "cpu"):
        machines = sorted(grouped(devices[device], labels.device).items())
        present = {header: column for header, column in machines if not all(map(lacks_device, column))}
        columns |= present or {device: devices[device]}
    return columns


def _row_key(cells: Sequence[CellResult], labels: MachineLabels) -> Callable[[CellResult], tuple[str, str]]:
    """Choose whether a row is a version as typed, which is usual, or an exact release."""

    def as_typed(cell: CellResult) -> tuple[str, str]:
        return labels.config(cell), row_name(cell)

    def by_release(cell: CellResult) -> tuple[str, str]:
        return labels.config(cell), cell.version or cell.requested

    # Merged runs may spell one release differently, or may have got different releases for `latest`.
    is_crowded = len({(as_typed(cell), cell.device) for cell in cells}) < len(cells)
    return by_release if labels.are_several or (cells[0].machine and is_crowded) else as_typed


def _timed_on(cell: CellResult) -> str | None:
    return (cell.latency.host or cell.host) if cell.latency else None


def _times_need_hosts(column: Sequence[CellResult]) -> bool:
    """Return whether a column has times from several hosts, which could be misread as a change of speed."""
    return len({_timed_on(cell) for cell in column if cell.machine and cell.latency}) > 1


def _describe(cell: CellResult, row_version: str, status_text: StatusText, remarks: Sequence[str]) -> str:
    """Return the text of one table cell: its status, symptoms, times and remarks."""
    words = status_text(cell)
    if cell.status in ("error", "crash", "timeout"):
        words += f" at {cell.stage}"
    elif named := specific_symptoms(cell.symptoms):
        words += f": {', '.join(named)}"
    if cell.latency is not None:
        words += f"  {milliseconds(cell.latency.median_ms)} / {milliseconds(cell.latency.p90_ms)} ms"
    marks = [*_marks(cell, row_version), *_speed_marks(cell.latency), *map(one_line, filter(None, remarks))]
    words = f"{words}  ({', '.join(marks)})" if marks else words
    return "  ".join(filter(None, [words, _figures(cell)]))


def _figures(cell: CellResult) -> str:
    """Return the worst output's error, cosine and top-1 agreement, for a cell that ran below f32."""
    metrics = cell.worst_metrics() if cell.precision not in (None, "f32") else {}
    forms = {"relative_error": "error {:.2g}", "cosine": "cosine {:.4f}", "top1_agreement": "top-1 {:.0%}"}
    return ", ".join(form.format(metrics[key]) for key, form in forms.items() if key in metrics)


def _marks(cell: CellResult, row_version: str) -> list[str]:
    states = {flag.state for flag in cell.flags}
    marks = {
        "known": cell.known,
        str(cell.version): cell.version not in (None, row_version) and cell.status != "unavailable",
        str(cell.precision): cell.precision is not None
        and (cell.precision, cell.device) != ("f32", "cpu")
        and cell.status != "fallback",
        cell.placement: cell.runs > 0 and cell.placement in ("partial", "unproved"),
        "flag ignored": "ignored" in states,
        "flag unverified": "unverified" in states,
        "machine busy": cell.latency is not None and cell.latency.contended,
    }
    return [mark for mark, applies in marks.items() if applies]


def _speed_marks(latency: Latency | None) -> Iterator[str]:
    if latency is None:
        return
    change = latency.versus_previous
    if change is not None and change.is_change and change.ratio > 0:
        factor = max(change.ratio, 1 / change.ratio)
        yield f"{factor:.{1 if factor >= 1.1 else 2}f}x {change.verdict}"
    if latency.versus_cpu is not None and latency.versus_cpu.verdict == "slower":
        yield "slower than cpu"
