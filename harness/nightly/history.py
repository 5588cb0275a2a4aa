"""The runs before the old one. They stand in for it where it could not judge a series."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from harness.domain.changes import Diff
from harness.domain.results import CellResult, Run
from harness.store.history import NIGHT_FILE
from harness.store.reader import StoredCells, read_header, stored_cell


class History:
    """Earlier runs, which are read only when they are asked for."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        """`folders` has the newest run first."""
        self._folders = folders
        self._chances: dict[str, set[str | None]] = {}

    @cached_property
    def _runs(self) -> list[Run]:
        headers = ((folder, read_header(folder)) for folder in self._folders)
        return [
            Run(folder=str(each), header=own, cells=StoredCells(each, own.planned)) for each, own in headers
        ]

    @cached_property
    def _identities(self) -> list[list[str]]:
        return [sorted(run.header.planned) for run in self._runs]

    def of_series(self, cell: CellResult) -> Iterator[tuple[CellResult, Run]]:
        """Yield each earlier cell of this cell's series, with its run."""
        start, end = f"{cell.case}/{cell.block}/", f"/{cell.device}/{cell.config}"
        for run, identities in zip(self._runs, self._identities, strict=True):
            for identity in identities[
                bisect_left(identities, start) : bisect_left(identities, start[:-1] + "0")
            ]:
                found = stored_cell(Path(run.folder), identity) if end in identity else None
                if found is not None and series_of(found) == series_of(cell):
                    yield found, run

    def was_chance(self, cell: CellResult, run: Run) -> bool:
        """Return whether that night ran the failed cell again, and it passed."""
        if run.folder not in self._chances:
            try:
                changes = Diff.model_validate_json(Path(run.folder, NIGHT_FILE).read_bytes()).changes
            except (OSError, ValueError):
                changes = []
            self._chances[run.folder] = {each.id for each in changes if each.by_chance}
        return cell.id in self._chances[run.folder]


def series_of(cell: CellResult) -> tuple[str, ...]:
    """Identify a cell's series across runs. The machine's key is left out, since a new driver changes it."""
    return cell.case, cell.block, cell.device, cell.config
