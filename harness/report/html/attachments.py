"""Reads the logs and pictures that are embedded in the page, within a size budget."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from harness.domain.results import CellResult

LOG_NAMES = ("log.txt", "timing-log.txt")
LOG_START_BYTES, LOG_END_BYTES = 4_000, 12_000
ALL_LOGS_BYTES = 2_000_000
PICTURE_BYTES = 2_000_000
ALL_PICTURES_BYTES = 6_000_000
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


@dataclass
class Attached:
    """One cell's logs and base64 pictures by file name, and a sentence for each file that was left out."""

    logs: dict[str, str] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


class _NoRoom(Exception):
    pass


class _Budget:
    """Counts the bytes that were embedded. The page stores equal contents once, so they are counted once."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._taken: set[bytes] = set()

    def take(self, content: bytes) -> bytes:
        if content not in self._taken:
            if len(content) > self._room:
                raise _NoRoom
            self._room -= len(content)
            self._taken.add(content)
        return content


def attachments(run_folder: str, cells: Iterable[CellResult]) -> dict[str, Attached]:
    """Return the attachments by cell id. Earlier cells have the first claim on the budget."""
    root = Path(os.path.realpath(run_folder))
    logs, pictures = _Budget(ALL_LOGS_BYTES), _Budget(ALL_PICTURES_BYTES)
    found = {}
    for cell in cells:
        found[cell.id] = attached = Attached()
        if cell.folder is None:
            continue
        log_names = [name for name in LOG_NAMES if os.path.lexists(os.path.join(root, cell.folder, name))]
        for name in (*log_names, *(name for output in cell.outputs for name in output.pictures)):
            try:
                path = _inside(root, cell.folder, name)
                if name in log_names:
                    attached.logs[name] = logs.take(_log_ends(path)).decode(errors="replace")
                else:
                    attached.pictures[name] = base64.b64encode(pictures.take(_png(path))).decode()
            except _NoRoom:
                attached.left_out.append(f"{name} was left out to keep this page small.")
            except (OSError, ValueError):
                attached.left_out.append(f"{name} was left out: it can't be read from the run's folder.")
    return found


def _inside(root: Path, folder: str, name: str) -> Path:
    """Return the path of a file, which must be inside the run's folder.

    A run may come from someone else and its report may be published, so it must not expose other files.
    """
    path = Path(os.path.realpath(root / folder / name))
    if not path.is_relative_to(root) or not path.is_file():
        raise FileNotFoundError(name)
    return path


def _log_ends(path: Path) -> bytes:
    """Return the start and the end of a log, with a note of how much lay between."""
    skipped = path.stat().st_size - LOG_START_BYTES - LOG_END_BYTES
    with path.open("rb") as file:
        start = file.read(LOG_START_BYTES)
        if skipped > 0:
            file.seek(skipped, os.SEEK_CUR)
            start += f"\n[... {skipped:,} bytes left out ...]\n".encode()
        return start + file.read(LOG_END_BYTES)


def _png(path: Path) -> bytes:
    if path.stat().st_size > PICTURE_BYTES:
        raise _NoRoom
    content = path.read_bytes()
    if not content.startswith(PNG_SIGNATURE):
        raise ValueError(f"{path} is not a PNG")
    return content
