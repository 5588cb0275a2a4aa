"""Lays out the page's version-by-device tables, one for each case and block."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from harness.domain.results import CellResult, Run
from harness.report.machine_labels import grouped
from harness.report.pivot import release_rows, row_name, table_captions, table_title


@dataclass(frozen=True)
class Column:
    """One device of one machine."""

    device: str
    hardware: str | None
    machine: str | None


@dataclass(frozen=True)
class Row:
    """One release with one config."""

    version: str
    config: str
    cells: list[int | None]
    """For each column, the index of its cell among the run's cells, or None if it has no cell."""


@dataclass(frozen=True)
class Table:
    """The table of one case and block."""

    title: str
    captions: list[str]
    columns: list[Column]
    rows: list[Row]


def tables(run: Run, urgent: Collection[str]) -> list[Table]:
    """Return a table for each case and block. Tables with a cell whose id is in `urgent` come first."""
    cells = list(run.cells)
    positions = {cell.id: position for position, cell in enumerate(cells)}
    groups = grouped(cells, lambda cell: (cell.case, cell.block)).values()
    ordered = sorted(groups, key=lambda group: all(cell.id not in urgent for cell in group))
    return [_table(run, group, positions) for group in ordered]


def _table(run: Run, cells: Sequence[CellResult], positions: Mapping[str, int]) -> Table:
    def column_of(cell: CellResult) -> tuple[str, str | None]:
        return cell.device, cell.machine

    # Merged runs may hold two releases under one name. The second gets its own row, so that both are shown.
    same_place = grouped(cells, lambda cell: (cell.config, row_name(cell), column_of(cell))).values()
    displaced = {cell.id for group in same_place for cell in group[1:]}

    def row_of(cell: CellResult) -> tuple[str, str]:
        return cell.config, cell.id if cell.id in displaced else row_name(cell)

    columns = grouped(sorted(cells, key=lambda cell: cell.device != "cpu"), column_of)
    rows = [
        Row(row.version, row.config, [positions[column[0].id] if column else None for column in row.columns])
        for row in release_rows(cells, row_of, column_of, list(columns))
    ]
    first = cells[0]
    return Table(
        table_title(first.case, first.block, first.framework),
        table_captions(cells, run.header.cases.get(first.case)),
        [_column(run, column) for column in columns.values()],
        rows,
    )


def _column(run: Run, cells: Sequence[CellResult]) -> Column:
    first = cells[0]
    hardware = next((cell.hardware for cell in cells if cell.hardware), None)
    if hardware is None and first.device == "cpu":
        hardware = run.machine_of(first).cpu
    return Column(first.device, hardware, first.machine)
