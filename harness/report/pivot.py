"""Arranges results in rows and columns, for the text tables, the summary and the HTML report.

It does not use pandas, whose import would cost a report more time and memory than its tables do.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harness import versions
from harness.domain.results import CaseInfo, CellResult
from harness.report.text import capitalised

Item = TypeVar("Item")
RowKey = TypeVar("RowKey", bound=Hashable)
ColumnKey = TypeVar("ColumnKey", bound=Hashable)


def pivot(
    items: Iterable[Item],
    row_of: Callable[[Item], RowKey],
    column_of: Callable[[Item], ColumnKey],
    columns: Sequence[ColumnKey],
) -> dict[RowKey, list[list[Item]]]:
    """Return, for each row in order of first appearance, the items that fall in each of `columns`."""
    positions = {column: position for position, column in enumerate(columns)}
    rows: dict[RowKey, list[list[Item]]] = {}
    for item in items:
        if (key := row_of(item)) not in rows:
            rows[key] = [[] for _ in columns]
        rows[key][positions[column_of(item)]].append(item)
    return rows


@dataclass(frozen=True)
class ReleaseRow:
    """One row of a version-by-device table."""

    version: str
    config: str
    columns: list[list[CellResult]]
    """The cells in each column. Only a merged run can have more than one in a column."""


def release_rows(
    cells: Iterable[CellResult],
    row_of: Callable[[CellResult], tuple[str, str]],
    column_of: Callable[[CellResult], ColumnKey],
    columns: Sequence[ColumnKey],
) -> list[ReleaseRow]:
    """Return the rows of a version-by-device table, ordered by config and then by version.

    `row_of` gives a cell's config label, and a name that it shares with the other cells of its row.
    """
    rows = []
    for (config, _), row in pivot(cells, row_of, column_of, columns).items():
        members = [cell for column in row for cell in column]
        version = next((cell.version for cell in members if cell.version), members[0].requested)
        rows.append(ReleaseRow(version, config, row))
    configs = list(dict.fromkeys(row.config for row in rows))
    return sorted(rows, key=lambda row: (configs.index(row.config), versions.sort_key(row.version)))


def row_name(cell: CellResult) -> str:
    """Return the version as the user typed it, or the release itself if it came from a range.

    Rows follow what was typed because `1.20` may be one patch release on the CPU and another on the GPU.
    """
    return cell.version if cell.version and versions.is_range(cell.requested) else cell.requested


def table_title(case: str, block: str, framework: str) -> str:
    """Name a case and a block, adding the framework if the block has a name of its own."""
    return f"{case} on {block}" + ("" if block == framework else f" ({framework})")


def table_captions(cells: Iterable[CellResult], case: CaseInfo | None) -> list[str]:
    """Return the sentences above a table: the references that were used, and the case's notes."""
    references = dict.fromkeys(f"Reference: {cell.reference}" for cell in cells if cell.reference)
    return [f"{capitalised(line)}." for line in (*references, *(case.notes if case else ()))]
