"""From what the user typed, a folder, a name or an archive, to a run."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import Location, placing
from harness.store.archive import Limits, unpack_archive
from harness.store.portable import PortableRun, Warn, read_portable
from harness.store.reader import HEADER_FILE, find_run


def find_archive(typed: str | None, results: Path) -> Path | None:
    for path in (Path(typed), results / typed) if typed else ():
        if path.exists():
            return path.resolve() if path.is_file() and path.name != HEADER_FILE else None
    return None


@contextmanager
def opened_run(typed: str | None, results: Path, limits: Limits, warn: Warn) -> Iterator[PortableRun]:
    """An archive's files last as long as the context."""
    archive = find_archive(typed, results)
    if archive is None:
        folder = find_run(typed, results)
        yield read_portable(folder, str(folder), warn)
        return
    with tempfile.TemporaryDirectory(prefix="infermatrix-") as scratch:
        with placing(Location(str(archive))):
            folder = unpack_archive(archive, Path(scratch), limits)
        yield read_portable(folder, str(archive), warn)
