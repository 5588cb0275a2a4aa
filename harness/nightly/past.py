"""The runs before the old one. They stand in where it could not judge a series."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from harness.domain.results import CellResult, Run
from harness.store.reader import StoredCells, read_header, stored_cell


class Past:
    def __init__(self, folders: Iterable[Path] = ()) -> None:
        """Newest first."""
        self._folders = folders

    @cached_property
    def _runs(self) -> list[Run]:
        headers = ((folder, read_header(folder)) for folder in self._folders)
        return [
            Run(folder=str(each), header=own, cells=StoredCells(each, own.planned)) for each, own in headers
        ]

    def of_series(self, cell: CellResult) -> Iterator[tuple[CellResult, Run]]:
        start = f"{cell.case}/{cell.block}/"
        for run in self._runs:
            for identity in run.header.planned if cell.case in run.header.cases else ():
                found = stored_cell(Path(run.folder), identity) if identity.startswith(start) else None
                if found is not None and series_of(found) == series_of(cell):
                    yield found, run


def series_of(cell: CellResult) -> tuple[str, ...]:
    """Without the machine's key, which a new driver changes."""
    return cell.case, cell.block, cell.device, cell.config
