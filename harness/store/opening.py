"""Opens the run that the user named by its folder, its name or its archive."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import Location, placing
from harness.log import log_duration
from harness.store.archive import Limits, unpack_archive
from harness.store.portable import PortableRun, Warn, read_portable
from harness.store.reader import HEADER_FILE, find_run


def find_archive(typed: str | None, results: Path) -> Path | None:
    """Return the path of the archive that `typed` names, or None if it does not name one."""
    for path in (Path(typed), results / typed) if typed else ():
        if path.exists():
            return path.resolve() if path.is_file() and path.name != HEADER_FILE else None
    return None


@contextmanager
def opened_run(typed: str | None, results: Path, limits: Limits, warn: Warn) -> Iterator[PortableRun]:
    """Open a run. If it is an archive, its unpacked files are deleted when the context ends."""
    archive = find_archive(typed, results)
    if archive is None:
        folder = find_run(typed, results)
        yield read_portable(folder, str(folder), warn)
        return
    with tempfile.TemporaryDirectory(prefix="infermatrix-") as scratch:
        with placing(Location(str(archive))), log_duration("unpacked %s", archive):
            folder = unpack_archive(archive, Path(scratch), limits)
        yield read_portable(folder, str(archive), warn)
