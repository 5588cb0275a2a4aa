"""Tar files, in which the engine takes and gives files."""

from __future__ import annotations

import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO


@contextmanager
def packed(members: Mapping[str, Path | None], scratch: Path) -> Iterator[IO[bytes]]:
    """Files that any user can read and none can write. None makes a folder that any user can write to."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            parents = {str(parent) for name in members for parent in PurePosixPath(name).parents}
            for name in sorted({*parents, *members} - {"."}):
                _add(archive, name, members.get(name), is_open=name in members)
        file.seek(0)
        yield file


def _add(archive: tarfile.TarFile, name: str, content: Path | None, is_open: bool) -> None:
    entry = tarfile.TarInfo(name)
    if content is None:
        entry.type, entry.mode = tarfile.DIRTYPE, 0o777 if is_open else 0o555
        archive.addfile(entry)
        return
    entry.mode, entry.size = 0o444, content.stat().st_size
    with content.open("rb") as file:
        archive.addfile(entry, file)


def unpack_files(chunks: Iterable[bytes], folder: Path) -> None:
    """Only the folder's own plain files, so that an image can't plant a link or write elsewhere."""
    with tempfile.TemporaryFile(dir=folder) as file:
        for chunk in chunks:
            file.write(chunk)
        file.seek(0)
        with tarfile.open(fileobj=file) as archive:
            for entry in archive:
                parts = PurePosixPath(entry.name).parts
                if entry.isreg() and len(parts) == 2 and parts[1] != "..":
                    source = archive.extractfile(entry)
                    assert source is not None
                    with (folder / parts[1]).open("wb") as target:
                        shutil.copyfileobj(source, target)
