"""Packs a run into one file, a gzipped tar of its folder, and unpacks such a file safely."""

from __future__ import annotations

import errno
import gzip
import shutil
import tarfile
import uuid
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from harness.errors import BadInput, Location
from harness.log import LOG
from harness.store.portable import ORIGINS_FILE, PortableRun
from harness.store.reader import CELLS_FOLDER, HEADER_FILE

SUFFIX = ".tar.gz"
GZIP_MAGIC = b"\x1f\x8b"
# tarfile holds an entry's header in memory, however long it claims to be.
LONGEST_HEADER = 1 << 16
# Tensors hardly compress, so a higher level would only cost time.
COMPRESSION = 3
EXPORT_HINT = "`infermatrix export` makes one."
NAME_FAULTS = (errno.EEXIST, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)


@dataclass(frozen=True)
class Limits:
    """The most that an archive may expand to."""

    mebibytes: int
    entries: int


def write_archive(source: PortableRun, out: Path) -> None:
    """Pack the run into `out`. The file appears only once it is complete."""
    folder = Path(source.run.folder)
    own = [HEADER_FILE, *([ORIGINS_FILE] if source.run.header.merged_from else [])]
    paths = [*(folder / name for name in own), *(path for files in source.files.values() for path in files)]
    draft = out.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        file = draft.open("wb")
    except OSError as error:
        cause = f"can't write {out}: {error.strerror}"
        raise BadInput(cause, "Give a file in a folder that you can write to.", Location("--out")) from None
    try:
        with file, tarfile.open(out.name, "w:gz", file, compresslevel=COMPRESSION) as archive:
            for path in paths:
                _add(archive, path, path.relative_to(folder.parent).as_posix())
        draft.replace(out)
        LOG.info("packed %d files into %s", len(paths), out)
    finally:
        draft.unlink(missing_ok=True)


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    """Add one file. `archive.add` would record its owner, and would store a second hard link as a link."""
    entry, status = tarfile.TarInfo(name), path.stat()
    entry.size, entry.mtime = status.st_size, int(status.st_mtime)
    with path.open("rb") as file:
        archive.addfile(entry, file)


def unpack_archive(path: Path, into: Path, limits: Limits) -> Path:
    """Unpack the archive and return the run's folder. `into` must be empty, and the caller removes it."""
    with path.open("rb") as file:
        if file.read(2) != GZIP_MAGIC:
            raise BadInput("this is not the archive of a run", EXPORT_HINT)
        file.seek(0)
        try:
            _unpack(_LimitedReader(gzip.GzipFile(fileobj=file), limits), into, limits)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError):
            raise BadInput("this archive is cut short or damaged", "Copy or export it again.") from None
    folders = list(into.iterdir())
    if len(folders) != 1 or not (folders[0] / HEADER_FILE).is_file():
        raise BadInput("this archive does not hold exactly one run", EXPORT_HINT)
    return folders[0]


class _LimitedReader:
    """A stream that enforces the size limit on the bytes as they are decompressed, since stated sizes may
    lie.
    """

    def __init__(self, stream: gzip.GzipFile, limits: Limits) -> None:
        self._stream = stream
        self._limits = limits
        self._count = 0
        self._allowed = LONGEST_HEADER

    def expect(self, size: int) -> None:
        """Allow `size` bytes of an entry's content, and the header of the next entry."""
        self._check(self._count + size)
        self._allowed = self._count + size + LONGEST_HEADER

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._count += len(data)
        self._check(self._count)
        if self._count > self._allowed:
            raise tarfile.ReadError
        return data

    def _check(self, total: int) -> None:
        if total > self._limits.mebibytes << 20:
            cause = f"this archive expands past the limit of {self._limits.mebibytes} MiB"
            raise BadInput(cause, "If you trust it, raise --max-mib.")


def _unpack(reader: _LimitedReader, into: Path, limits: Limits) -> None:
    with tarfile.open(fileobj=cast(IO[bytes], reader), mode="r|") as archive:
        for count, entry in enumerate(archive, 1):
            if count > limits.entries:
                cause = f"this archive has more entries than the limit of {limits.entries}"
                raise BadInput(cause, "If you trust it, raise --max-entries.")
            parts = _checked_parts(entry)
            reader.expect(entry.size if entry.isreg() else 0)
            if entry.isreg() and _belongs_to_run(parts[1:]):
                _write(cast(IO[bytes], archive.extractfile(entry)), into.joinpath(*parts))
    # Read to the end, where gzip's checksum is. tarfile stops silently at a damaged header.
    while rest := reader.read(tarfile.RECORDSIZE):
        if any(rest):
            raise tarfile.ReadError


def _checked_parts(entry: tarfile.TarInfo) -> tuple[str, ...]:
    """Return the parts of the entry's path. Refuse a link, a device, or a path that leads outside."""
    name = PurePosixPath(entry.name)
    if name.is_absolute() or ".." in name.parts:
        fault = "is outside the run's folder"
    elif not (entry.isreg() or entry.isdir()) or entry.issparse() or entry.size < 0:
        fault = "is not a plain file"
    else:
        return name.parts
    raise BadInput(f"this archive is refused: {entry.name[:200]!r} {fault}", EXPORT_HINT)


def _belongs_to_run(parts: tuple[str, ...]) -> bool:
    return parts in ((HEADER_FILE,), (ORIGINS_FILE,)) or (len(parts) == 3 and parts[0] == CELLS_FOLDER)


def _write(content: IO[bytes], path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("xb")
    except OSError as error:
        if error.errno in NAME_FAULTS:
            raise tarfile.ReadError from None
        raise
    with file:
        shutil.copyfileobj(content, file)
