"""Reads a run that may have come from someone else. It follows no link, and trusts no stored path."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from harness.domain.results import CellResult, Record, Run, RunHeader
from harness.errors import BadInput, Location
from harness.store.reader import CELL_FILE, CELLS_FOLDER, HEADER_FILE, read_header

ORIGINS_FILE = "origins.json"
Warn = Callable[[str], None]


class Origin(Record):
    """The run that first produced a cell. A merged run records it, to know which of two results is later."""

    run: str
    started: str
    finished: str | None

    @property
    def recency(self) -> tuple[str, str, str]:
        return (self.started, self.finished or "", self.run)


ORIGINS = TypeAdapter(dict[str, Origin])


@dataclass(frozen=True)
class PortableRun:
    """A checked run, with everything that is needed to export or merge it."""

    run: Run
    label: str
    """The folder or archive that messages name it by."""
    origins: dict[str, Origin]
    files: dict[str, list[Path]]
    """The regular files in each cell's folder, including `cell.json`, by the cell's id."""

    @property
    def name(self) -> str:
        return Path(self.run.folder).name


def read_portable(folder: Path, label: str, warn: Warn) -> PortableRun:
    """Read the run in `folder`. A damaged run raises BadInput, and an unfinished one gets a warning."""
    header = _header(folder, label)
    cells, files = {}, {}
    for cell_folder in _children(folder / CELLS_FOLDER, label, warn, folders=True):
        paths = _children(cell_folder, label, warn, folders=False)
        if cell_folder / CELL_FILE in paths:
            cell = _cell(cell_folder, {path.name for path in paths}, label)
            cells[cell.id], files[cell.id] = cell, paths
    planned = dict.fromkeys(header.planned)
    found = [cells[identity] for identity in planned if identity in cells]
    if header.finished is None:
        warn(f"{label} did not finish, and holds {len(found)} of its {len(planned)} cells")
    elif len(found) < len(planned):
        raise _damaged(f"it lacks {len(planned) - len(found)} of its {len(planned)} cells", label)
    run = Run(folder=str(folder), header=header, cells=found)
    return PortableRun(run, label, _origins(run, label), {cell.id: files[cell.id] for cell in found})


def _damaged(detail: str, label: str) -> BadInput:
    hint = "Copy it again, or complete it with `infermatrix run --resume` on the machine that ran it."
    return BadInput(f"this run is damaged: {detail}", hint, Location(label))


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _header(folder: Path, label: str) -> RunHeader:
    if not _is_plain_file(folder / HEADER_FILE):
        raise _damaged(f"{HEADER_FILE} is not a plain file", label)
    try:
        return read_header(folder)
    except RecursionError:
        raise _damaged(f"{HEADER_FILE} can't be read", label) from None
    except BadInput as error:
        raise BadInput(error.cause, error.suggestion, Location(f"{label}/{HEADER_FILE}")) from None


def _children(folder: Path, label: str, warn: Warn, folders: bool) -> list[Path]:
    """List the subfolders or the files of `folder`, and warn about each link that is left out."""
    if folder.is_symlink() or not folder.is_dir():
        return []
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            is_wanted = entry.is_dir if folders else entry.is_file
            if entry.is_symlink():
                warn(f"{label}: {folder.name}/{entry.name} is a link, and is left out")
            # A hidden file is left over from a write that was interrupted.
            elif is_wanted() and not entry.name.startswith("."):
                found.append(entry.name)
    return [folder / name for name in sorted(found)]


def _cell(folder: Path, names: set[str], label: str) -> CellResult:
    place = f"{CELLS_FOLDER}/{folder.name}"
    try:
        cell = CellResult.model_validate_json((folder / CELL_FILE).read_bytes())
    except (OSError, ValueError):
        raise _damaged(f"{place}/{CELL_FILE} can't be read", label) from None
    outputs = [
        output.model_copy(update={"pictures": [name for name in output.pictures if name in names]})
        for output in cell.outputs
    ]
    return cell.model_copy(update={"folder": place, "outputs": outputs})


def _origins(run: Run, label: str) -> dict[str, Origin]:
    header, path = run.header, Path(run.folder) / ORIGINS_FILE
    if not header.merged_from:
        own = Origin(run=path.parent.name, started=header.started, finished=header.finished)
        return {cell.id: own for cell in run.cells}
    try:
        stored = ORIGINS.validate_json(path.read_bytes()) if _is_plain_file(path) else {}
        return {cell.id: stored[cell.id] for cell in run.cells}
    except (OSError, ValueError, KeyError):
        raise _damaged(f"{ORIGINS_FILE} does not say where each cell came from", label) from None
