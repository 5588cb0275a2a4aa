"""Collects each cell's status in the earlier runs. Times are left out, since they can't be compared."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath

from harness.domain.results import CellResult, Run
from harness.domain.status import STATUSES
from harness.report.pivot import row_name

ABSENT = "."


@dataclass(frozen=True)
class Night:
    """One run in the history."""

    name: str
    started: str
    finished: bool


@dataclass
class CellHistory:
    """The history of one cell."""

    statuses: str
    """One letter for each run: `a` for the first of STATUSES, and so on. A known failure is upper case."""
    releases: list[tuple[int, str]]
    """Each release that the cell resolved to, after the index of the first run in which it did."""


def cell_histories(run: Run, history: Iterable[Run]) -> tuple[list[Night], list[CellHistory]]:
    """Return the runs, ending with this one, and the history of each of this run's cells."""
    nights: list[Night] = []
    tracks = [CellHistory("", []) for _ in run.cells]
    keys = [((cell.series, row_name(cell)), (cell.series, cell.version or "")) for cell in run.cells]
    for night in chain((each for each in history if each.folder != run.folder), [run]):
        # The version as typed is tried first, because the release and id of `latest` change between runs.
        by_name = {(cell.series, row_name(cell)): cell for cell in night.cells}
        by_version = {(cell.series, cell.version): cell for cell in night.cells if cell.version}
        for track, (name, version) in zip(tracks, keys, strict=True):
            _extend(track, by_name.get(name) or by_version.get(version))
        nights.append(Night(PurePath(night.folder).name, night.header.started, bool(night.header.finished)))
    return nights, tracks


def _extend(track: CellHistory, cell: CellResult | None) -> None:
    if cell is None:
        track.statuses += ABSENT
        return
    if cell.version and (not track.releases or track.releases[-1][1] != cell.version):
        track.releases.append((len(track.statuses), cell.version))
    track.statuses += chr(ord("A" if cell.known else "a") + STATUSES.index(cell.status))
