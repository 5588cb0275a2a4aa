"""Finding and reading stored runs."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from harness.domain.results import SCHEMA, CellResult, Run, RunHeader
from harness.errors import BadInput, Location
from harness.hashing import hash_values

HEADER_FILE = "run.json"
CELLS_FOLDER = "cells"
CELL_FILE = "cell.json"
LOCK_FILE = ".lock"
RecordType = TypeVar("RecordType", bound=BaseModel)


def safe_name(text: str) -> str:
    """Readable, unique, and one harmless path component whatever `text` holds."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.-]+|\.\.+", "_", ascii_text).lstrip("._-")[:100] + "-" + hash_values(text)[:8]


def run_folders(results: Path) -> list[Path]:
    """Newest first."""
    return sorted((header.parent for header in results.resolve().glob(f"*/{HEADER_FILE}")), reverse=True)


def find_run(typed: str | None, results: Path) -> Path:
    """A run's folder or name; or the newest run of a results folder."""
    for folder in (Path(typed), results / typed) if typed else (results,):
        folder = folder.parent if folder.name == HEADER_FILE else folder
        if (folder / HEADER_FILE).is_file():
            return folder.resolve()
        if found := run_folders(folder):
            return found[0]
    hint = "Give a run's folder, or the folder of runs with --results. `infermatrix run` makes one."
    raise BadInput("there is no run here", hint, Location(typed or str(results)))


def read_header(folder: Path) -> RunHeader:
    return _read(folder / HEADER_FILE, RunHeader)


def read_run(folder: Path, on_damaged_cell: Callable[[BadInput], None] | None = None) -> Run:
    header = read_header(folder)
    found = {}
    for path in (folder / CELLS_FOLDER).glob(f"*/{CELL_FILE}"):
        try:
            cell = _read(path, CellResult)
            found[cell.id] = cell
        except BadInput as error:
            if on_damaged_cell is None:
                raise
            on_damaged_cell(error)
    cells = [found[identity] for identity in header.planned if identity in found]
    if header.finished and len(cells) < len(header.planned) and on_damaged_cell is None:
        cause = f"{len(header.planned) - len(cells)} of this run's cells have been removed"
        raise BadInput(cause, "`infermatrix run --resume` runs them again.", Location(str(folder)))
    return Run(folder=str(folder), header=header, cells=cells)


def stored_cell(folder: Path, identity: str) -> CellResult | None:
    try:
        return _read(folder / CELLS_FOLDER / safe_name(identity) / CELL_FILE, CellResult)
    except BadInput:
        return None


def latest_run_of(source: str, results: Path, warn: Callable[[str], None]) -> Run | None:
    """What `--resume` builds on."""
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
            raise BadInput(cause, "Upgrade infermatrix.", Location(str(path)))
        return record_type.model_validate(data)
    except (OSError, ValueError, LookupError, TypeError):
        hint = "`infermatrix run --resume` runs again what was lost."
        raise BadInput("this file is damaged", hint, Location(str(path))) from None
