"""Where each cell stands: a table for each case and block, of releases by devices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from harness import versions
from harness.domain.results import CellResult, Run


@dataclass(frozen=True)
class Column:
    device: str
    hardware: str | None
    machine: str | None


@dataclass(frozen=True)
class Row:
    version: str
    config: str
    cells: list[int | None]
    """For each column, a position in the run's cells."""


@dataclass(frozen=True)
class Table:
    title: str
    captions: list[str]
    columns: list[Column]
    rows: list[Row]


def row_name(cell: CellResult) -> str:
    """The version as typed, since `1.20` may be one patch on the CPU and another on the GPU."""
    return cell.version if cell.version and versions.is_range(cell.requested) else cell.requested


def tables(run: Run, urgent: Collection[str]) -> list[Table]:
    """Those that hold a cell whose id is in `urgent` come first."""
    groups: dict[tuple[str, str], dict[int, CellResult]] = defaultdict(dict)
    for position, cell in enumerate(run.cells):
        groups[cell.case, cell.block][position] = cell
    ordered = sorted(groups.values(), key=lambda group: all(cell.id not in urgent for cell in group.values()))
    return [_table(run, group) for group in ordered]


def _table(run: Run, group: dict[int, CellResult]) -> Table:
    cells = list(group.values())
    first = cells[0]
    by_column: dict[tuple[str, str | None], list[CellResult]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.device != "cpu"):
        by_column[cell.device, cell.machine].append(cell)
    label = first.block if first.block == first.framework else f"{first.block} ({first.framework})"
    columns = [_column(run, each) for each in by_column.values()]
    return Table(f"{first.case} on {label}", _captions(run, cells), columns, _rows(group, list(by_column)))


def _captions(run: Run, cells: Sequence[CellResult]) -> list[str]:
    references = dict.fromkeys(f"Reference: {cell.reference}" for cell in cells if cell.reference)
    case = run.header.cases.get(cells[0].case)
    return [f"{line[:1].upper()}{line[1:]}." for line in (*references, *(case.notes if case else ()))]


def _column(run: Run, cells: Sequence[CellResult]) -> Column:
    first = cells[0]
    hardware = next((cell.hardware for cell in cells if cell.hardware), None)
    if hardware is None and first.device == "cpu":
        hardware = run.machine_of(first).cpu
    return Column(first.device, hardware, first.machine)


def _rows(group: dict[int, CellResult], columns: Sequence[tuple[str, str | None]]) -> list[Row]:
    slots: dict[tuple[str, str], list[int | None]] = defaultdict(lambda: [None] * len(columns))
    for position, cell in group.items():
        column, key = columns.index((cell.device, cell.machine)), (cell.config, row_name(cell))
        # Merged runs may hold two releases under one name, and neither may hide the other.
        slots[key if slots[key][column] is None else (cell.config, cell.id)][column] = position
    rows = []
    for (config, _), positions in slots.items():
        cells = [group[position] for position in positions if position is not None]
        rows.append(Row(next((c.version for c in cells if c.version), cells[0].requested), config, positions))
    configs = {config: rank for rank, config in enumerate(dict.fromkeys(row.config for row in rows))}
    return sorted(rows, key=lambda row: (configs[row.config], versions.sort_key(row.version)))
