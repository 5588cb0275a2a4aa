"""Finds and reads stored runs."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from harness.domain.results import SCHEMA, CellResult, Run, RunHeader
from harness.errors import BadInput, Location
from harness.files import hash_values
from harness.log import LOG

HEADER_FILE = "run.json"
CELLS_FOLDER = "cells"
CELL_FILE = "cell.json"
LOCK_FILE = ".lock"
MAX_CELLS_IN_MEMORY = 2000
RecordType = TypeVar("RecordType", bound=BaseModel)


class UnknownSchema(BadInput):
    """The run was stored in a format that this release can't read. The run itself may be sound."""


def safe_name(text: str) -> str:
    """Return a readable, unique file name for `text`, which is safe whatever characters `text` holds."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.-]+|\.\.+", "_", ascii_text).lstrip("._-")[:100] + "-" + hash_values(text)[:8]


def run_folders(results: Path) -> list[Path]:
    """Return the runs' folders, newest first."""
    return sorted((header.parent for header in results.resolve().glob(f"*/{HEADER_FILE}")), reverse=True)


def find_run(typed: str | None, results: Path) -> Path:
    """Return the folder of the run that `typed` names. A results folder stands for its newest run."""
    for folder in (Path(typed), results / typed) if typed else (results,):
        folder = folder.parent if folder.name == HEADER_FILE else folder
        if (folder / HEADER_FILE).is_file():
            return folder.resolve()
        if found := run_folders(folder):
            return found[0]
    hint = "Give a run's folder, or the folder of runs with --results. `infermatrix run` makes one."
    raise BadInput("there is no run here", hint, Location(typed or str(results)))


def read_header(folder: Path) -> RunHeader:
    """Read a run's `run.json`, or raise BadInput."""
    return _read(folder / HEADER_FILE, RunHeader)


class StoredCells(Sequence[CellResult]):
    """Cells that are read from disk on each use, so that memory does not grow with the run."""

    def __init__(self, folder: Path, identities: list[str]) -> None:
        self._folder = folder
        self._identities = identities

    def __len__(self) -> int:
        return len(self._identities)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return StoredCells(self._folder, self._identities[position])
        return read_cell(self._folder, self._identities[position])


def run_of(folder: Path, header: RunHeader) -> Run:
    """Return a run that is known to be complete, without first checking each of its cells."""
    cells = StoredCells(folder, header.planned)
    return Run(
        folder=str(folder), header=header, cells=list(cells) if len(cells) <= MAX_CELLS_IN_MEMORY else cells
    )


def read_run(folder: Path, on_damaged_cell: Callable[[BadInput], None] | None = None) -> Run:
    """Read and check a run. A damaged cell raises BadInput, or is passed to `on_damaged_cell` if given."""
    header = read_header(folder)
    whole, held = [], []
    for identity in header.planned:
        try:
            if os.path.lexists(_cell_file(folder, identity)):
                cell = read_cell(folder, identity)
                whole.append(identity)
                held += [cell] if len(header.planned) <= MAX_CELLS_IN_MEMORY else []
        except BadInput as error:
            if on_damaged_cell is None:
                raise
            on_damaged_cell(error)
    if header.finished and len(whole) < len(header.planned) and on_damaged_cell is None:
        cause = f"{len(header.planned) - len(whole)} of this run's cells have been removed"
        raise BadInput(cause, "`infermatrix run --resume` runs them again.", Location(str(folder)))
    LOG.info("read %d cells from %s", len(whole), folder)
    return Run(folder=str(folder), header=header, cells=held or StoredCells(folder, whole))


def read_cell(folder: Path, identity: str) -> CellResult:
    """Read the cell with this id, or raise BadInput."""
    return _read(_cell_file(folder, identity), CellResult)


def stored_cell(folder: Path, identity: str) -> CellResult | None:
    """Return the cell with this id, or None if it is missing or damaged."""
    try:
        return read_cell(folder, identity)
    except BadInput:
        return None


def _cell_file(folder: Path, identity: str) -> Path:
    return folder.joinpath(CELLS_FOLDER, safe_name(identity), CELL_FILE)


def latest_run_of(source: str, results: Path, warn: Callable[[str], None]) -> Run | None:
    """Return the newest run of `source`, which `--resume` builds on. Damaged cells are left out."""
    for folder in run_folders(results):
        try:
            if read_header(folder).source == source:
                return read_run(
                    folder, lambda error: warn(f"{error.where} is damaged, so that cell runs again")
                )
        except BadInput as error:
            warn(f"skipping {folder}: {error.cause}")
    return None


def _read(path: Path, record_type: type[RecordType]) -> RecordType:
    try:
        data = json.loads(path.read_bytes())
        if record_type is RunHeader and data["schema"] != SCHEMA:
            cause = f"this run has schema {data['schema']}, and this version reads up to {SCHEMA}"
            raise UnknownSchema(cause, "Upgrade infermatrix.", Location(str(path)))
        return record_type.model_validate(data)
    except (OSError, ValueError, LookupError, TypeError):
        hint = "`infermatrix run --resume` runs the lost cells again."
        raise BadInput("this file is damaged", hint, Location(str(path))) from None
