"""Writes a run's folder as the run goes, so that killing the process loses no finished cell."""

from __future__ import annotations

import secrets
import shutil
import threading
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from harness.domain.results import CellResult, RunHeader
from harness.errors import BadInput, Location
from harness.files import try_lock, write_atomically
from harness.log import LOG
from harness.store.reader import CELL_FILE, CELLS_FOLDER, HEADER_FILE, LOCK_FILE, read_cell, safe_name


def new_run_folder(results: Path) -> Path:
    """Create the folder for a new run. The names of these folders sort by time."""
    folder = results.resolve() / f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        cause = f"can't write results in {results}: {error.strerror}"
        raise BadInput(cause, "Give a folder that you can write to.", Location("--results")) from None
    LOG.info("storing results in %s", folder)
    return folder


def now() -> str:
    """Return the current time in UTC, in ISO 8601."""
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


class RunWriter:
    """Stores cells in a run's folder, which it keeps locked until it is closed. Threads may share it."""

    def __init__(self, folder: Path, header: RunHeader) -> None:
        held = try_lock(folder / LOCK_FILE)
        if held is None:
            raise BadInput(f"{folder} is still being written by another run", "Wait for it to end.")
        self._held = held
        self.folder = folder
        self.header = header
        self._planned = set(header.planned)
        self._guard = threading.Lock()
        self._write_header()

    def add(self, result: CellResult, attachments: Mapping[str, str | Path]) -> CellResult:
        """Store a cell's first result, replacing anything that an earlier attempt left."""
        shutil.rmtree(self._cell_folder(result), ignore_errors=True)
        return self.update(result, attachments)

    def adopt(self, result: CellResult, run_folder: Path) -> CellResult:
        """Copy a cell, with its logs and tensors, from an earlier run."""
        source = run_folder / CELLS_FOLDER / safe_name(result.id)
        if source != self._cell_folder(result):
            shutil.copytree(source, self._cell_folder(result), ignore=shutil.ignore_patterns(CELL_FILE))
        return self.update(result, {})

    def update(self, result: CellResult, attachments: Mapping[str, str | Path]) -> CellResult:
        """Store a result and return it with its `folder` set. Each attachment is text, or a file to copy."""
        folder = self._cell_folder(result)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in attachments.items():
            if isinstance(content, Path):
                shutil.copyfile(content, folder / name)
            else:
                write_atomically(folder / name, content)
        result = result.model_copy(update={"folder": folder.relative_to(self.folder).as_posix()})
        # The record is written last, so that a cell that has one also has all its files.
        write_atomically(folder / CELL_FILE, result.model_dump_json(indent=1))
        with self._guard:
            # A search does not know its cells in advance.
            if result.id not in self._planned:
                self._planned.add(result.id)
                self.header = self.header.model_copy(update={"planned": [*self.header.planned, result.id]})
                self._write_header()
        return result

    def is_planned(self, identity: str) -> bool:
        return identity in self._planned

    def stored(self, identity: str) -> CellResult:
        return read_cell(self.folder, identity)

    def amend(self, **fields: Any) -> None:
        """Change fields of the run's header."""
        with self._guard:
            self.header = self.header.model_copy(update=fields)
            self._write_header()

    def finish(self, **fields: Any) -> None:
        """Mark the run as finished, and change any other fields of its header."""
        self.amend(finished=now(), **fields)

    def close(self) -> None:
        self._held.close()

    def _cell_folder(self, result: CellResult) -> Path:
        return self.folder / CELLS_FOLDER / safe_name(result.id)

    def _write_header(self) -> None:
        write_atomically(self.folder / HEADER_FILE, self.header.model_dump_json(indent=1, by_alias=True))
