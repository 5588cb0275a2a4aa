"""The version-by-device tables: one for each case and block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness import versions
from harness.domain.results import CaseInfo, CellResult, Latency, Run
from harness.report.machine_labels import MachineLabels, grouped, lacks_device
from harness.report.text import milliseconds, one_line

Paint = Callable[[CellResult], str]


@dataclass(frozen=True)
class Grid:
    title: str
    captions: list[str]
    headers: list[str]
    rows: list[list[str]]


def grids(run: Run, paint: Paint) -> Iterator[Grid]:
    places = MachineLabels(run)
    undescribed = grouped(run.cells, lambda cell: cell.case)
    for (case, block), cells in grouped(run.cells, lambda cell: (cell.case, cell.block)).items():
        captions = _captions(undescribed.pop(case), run.header.cases.get(case)) if case in undescribed else []
        label = block if block == cells[0].framework else f"{block} ({cells[0].framework})"
        yield Grid(one_line(f"{case} on {label}"), captions, *_table(cells, places, paint))


def _captions(cells: Sequence[CellResult], case: CaseInfo | None) -> list[str]:
    references = dict.fromkeys(cell.reference for cell in cells if cell.reference)
    notes = [note[:1].upper() + note[1:] for note in (case.notes if case else [])]
    return [one_line(line) + "." for line in (*(f"Reference: {each}" for each in references), *notes)]


def _table(
    cells: Sequence[CellResult], places: MachineLabels, paint: Paint
) -> tuple[list[str], list[list[str]]]:
    columns = _columns(cells, places)
    column_of = {cell.id: header for header, column in columns.items() for cell in column}
    cells = [cell for cell in cells if cell.id in column_of]
    mixed = {header for header, column in columns.items() if _times_need_hosts(column)}
    configs = list(dict.fromkeys(map(places.config, cells)))
    rows = []
    for (config, typed), row in _rows(cells, places).items():
        row.sort(key=lambda cell: list(columns).index(column_of[cell.id]))
        version = next((cell.version for cell in row if cell.version), typed)
        texts: dict[str, list[str]] = {header: [] for header in columns}
        for cell in row:
            timed_on = _timed_on(cell) if column_of[cell.id] in mixed else None
            remarks = [places.build(cell), f"timed on {timed_on}" if timed_on else ""]
            text, slot = _describe(cell, version, paint, remarks), texts[column_of[cell.id]]
            slot[:] = dict.fromkeys([*slot, text]) if cell.machine else [text]
        rows.append([one_line(version), config, *("; ".join(each) or "-" for each in texts.values())])
    rows.sort(key=lambda row: (configs.index(row[1]), versions.sort_key(row[0])))
    if configs == ["default"]:
        return ["version", *columns], [[row[0], *row[2:]] for row in rows]
    return ["version", "config", *columns], rows


def _columns(cells: Sequence[CellResult], places: MachineLabels) -> dict[str, list[CellResult]]:
    """A machine gets no column for a device that it lacks. A device that all lack gets one."""
    columns: dict[str, list[CellResult]] = {}
    devices = grouped(cells, lambda cell: cell.device)
    for device in sorted(devices, key=lambda device: device != "cpu"):
        machines = sorted(grouped(devices[device], places.device).items())
        present = {header: column for header, column in machines if not all(map(lacks_device, column))}
        columns |= present or {device: devices[device]}
    return columns


def _rows(cells: Sequence[CellResult], places: MachineLabels) -> dict[tuple[str, str], list[CellResult]]:
    def as_typed(cell: CellResult) -> tuple[str, str]:
        typed = cell.version if versions.is_range(cell.requested) and cell.version else cell.requested
        return places.config(cell), typed

    # A row is a version as typed, since `1.20` may be one patch on the CPU and another on the GPU.
    rows = grouped(cells, as_typed)
    # But runs need not have typed one release alike, or have got the same release for `latest`.
    is_crowded = any(len({cell.device for cell in row}) < len(row) for row in rows.values())
    if places.are_several or (cells[0].machine and is_crowded):
        return grouped(cells, lambda cell: (places.config(cell), cell.version or cell.requested))
    return rows


def _timed_on(cell: CellResult) -> str | None:
    return (cell.latency.host or cell.host) if cell.latency else None


def _times_need_hosts(column: Sequence[CellResult]) -> bool:
    """Times of several hosts in one column must not be read as a change between releases."""
    return len({_timed_on(cell) for cell in column if cell.machine and cell.latency}) > 1


def _describe(cell: CellResult, row_version: str, paint: Paint, remarks: Sequence[str]) -> str:
    words = paint(cell)
    if cell.status in ("error", "crash", "timeout"):
        words += f" at {cell.stage}"
    elif named := [symptom for symptom in cell.symptoms if symptom != "values"]:
        words += f": {', '.join(named)}"
    if cell.latency is not None:
        words += f"  {milliseconds(cell.latency.median_ms)} / {milliseconds(cell.latency.p90_ms)} ms"
    marks = [*_marks(cell, row_version), *_speed_marks(cell.latency), *map(one_line, filter(None, remarks))]
    return f"{words}  ({', '.join(marks)})" if marks else words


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
