"""What each of a run's cells gave on the earlier nights. Latency is not kept: nights can't be compared."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath

from harness.domain.results import CellResult, Run
from harness.domain.status import STATUSES
from harness.report.html.tables import row_name

ABSENT = "."


@dataclass(frozen=True)
class Night:
    name: str
    started: str
    finished: bool


@dataclass
class Track:
    statuses: str
    """A letter for each night: `a` for the first of STATUSES and so on, in upper case if it was known."""
    releases: list[tuple[int, str]]
    """The first night of each release that it stood for."""


def follow(run: Run, history: Iterable[Run]) -> tuple[list[Night], list[Track]]:
    """The nights, ending with this run, and a track for each of its cells."""
    nights: list[Night] = []
    tracks = [Track("", []) for _ in run.cells]
    keys = [((cell.series, row_name(cell)), (cell.series, cell.version or "")) for cell in run.cells]
    for night in chain((each for each in history if each.folder != run.folder), [run]):
        # By the name as typed first, since `latest` is another release, and another id, from night to night.
        by_name = {(cell.series, row_name(cell)): cell for cell in night.cells}
        by_version = {(cell.series, cell.version): cell for cell in night.cells if cell.version}
        for track, (name, version) in zip(tracks, keys, strict=True):
            _extend(track, by_name.get(name) or by_version.get(version))
        nights.append(Night(PurePath(night.folder).name, night.header.started, bool(night.header.finished)))
    return nights, tracks


def _extend(track: Track, cell: CellResult | None) -> None:
    if cell is None:
        track.statuses += ABSENT
        return
    if cell.version and (not track.releases or track.releases[-1][1] != cell.version):
        track.releases.append((len(track.statuses), cell.version))
    track.statuses += chr(ord("A" if cell.known else "a") + STATUSES.index(cell.status))
