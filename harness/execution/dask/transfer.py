"""Sending files to a worker, which knows them only by the hash of their content."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from harness.domain.job import Job
from harness.envs.transport import placed_beside
from harness.errors import Unavailable
from harness.files import hash_files, hash_values

CHUNK_BYTES = 8 << 20
"""One message holds at most this much, so that neither side nor the scheduler holds a whole model."""


@dataclass(frozen=True)
class Blob:
    """The content of one file."""

    digest: str
    size: int
    is_lasting: bool
    """Whether the worker keeps it in its cache after this run."""


@dataclass(frozen=True)
class Manifest:
    """The listing of a folder: the name, the content and the permissions of each file."""

    files: tuple[tuple[str, Blob, int], ...]
    folders: tuple[tuple[str, int], ...] = ()
    """The name and the permissions of each subfolder, which may be empty."""
    links: tuple[tuple[str, str], ...] = ()
    """The name and the target of each symbolic link."""


class Packer:
    """Describes files as blobs, and remembers where each one can be read from."""

    def __init__(self) -> None:
        self.sources: dict[Blob, Path] = {}

    def blob(self, path: Path, is_lasting: bool) -> Blob:
        status = path.stat()
        blob = Blob(_digest(path, status.st_size, status.st_mtime_ns), status.st_size, is_lasting)
        self.sources[blob] = path
        return blob

    def manifest(self, files: Mapping[str, Path]) -> Manifest:
        modes = {name: 0o755 if os.access(path, os.X_OK) else 0o644 for name, path in files.items()}
        return Manifest(tuple((name, self.blob(path, True), modes[name]) for name, path in files.items()))

    def tree(self, top: Path, names: Iterable[str], followed: Container[str]) -> Manifest:
        """List these entries of `top` as tar would, with their permissions, empty folders and links.

        A link whose name is in `followed` is sent as the file that it points to.
        """
        modes = {name: os.stat(top / name, follow_symlinks=name in followed).st_mode for name in names}
        return Manifest(
            tuple(
                (name, self.blob(top / name, True), S_IMODE(mode) | 0o400)
                for name, mode in modes.items()
                if S_ISREG(mode)
            ),
            # The worker must be able to fill each folder, and to remove it later.
            tuple((name, S_IMODE(mode) | 0o700) for name, mode in modes.items() if S_ISDIR(mode)),
            tuple((name, os.readlink(top / name)) for name, mode in modes.items() if S_ISLNK(mode)),
        )


def _holds(path: Path, blob: Blob) -> bool:
    """Return whether a file has a blob's content. It is hashed again only if its size or time changes."""
    if not path.is_file() or (status := path.stat()).st_size != blob.size:
        return False
    return _digest(path, status.st_size, status.st_mtime_ns) == blob.digest


@lru_cache(maxsize=4096)
def _digest(path: Path, size: int, changed: int) -> str:
    return hash_files([path])


@dataclass(frozen=True)
class PackedJob:
    """A job whose files are named by their content, so that it holds on another machine."""

    job: Job
    model: Manifest
    tensors: Mapping[Path, Blob]

    @classmethod
    def of(cls, job: Job, packer: Packer) -> PackedJob:
        model = packer.manifest({placed_beside(path, job.model.path): path for path in _model_files(job)})
        paths = (*job.inputs.values(), *(job.second_inputs or {}).values())
        return cls(job, model, {path: packer.blob(path, False) for path in paths})

    def unpacked(self, folder: Path, path_of: Callable[[Blob], Path]) -> Job:
        """Return the job with the worker's paths. `folder` holds the model's files."""
        job = self.job

        def moved(paths: Sequence[Path]) -> tuple[Path, ...]:
            return tuple(folder / placed_beside(path, job.model.path) for path in paths)

        def tensors(files: Mapping[str, Path]) -> dict[str, Path]:
            return {name: path_of(self.tensors[path]) for name, path in files.items()}

        return replace(
            job,
            model=replace(job.model, path=moved([job.model.path])[0], weights=moved(job.model.weights)),
            files=moved(job.files),
            inputs=tensors(job.inputs),
            second_inputs=job.second_inputs and tensors(job.second_inputs),
        )


def _model_files(job: Job) -> tuple[Path, ...]:
    return job.model.path, *job.model.weights, *job.files


class BlobStore:
    """The files that a worker has been sent."""

    def __init__(self, lasting: Path, scratch: Path) -> None:
        self._lasting = lasting
        self._scratch = scratch
        for folder in (lasting, scratch):
            folder.mkdir(parents=True, exist_ok=True)

    def path_of(self, blob: Blob) -> Path:
        return (self._lasting if blob.is_lasting else self._scratch) / blob.digest

    def lacks(self, blob: Blob) -> bool:
        return not _holds(self.path_of(blob), blob)

    def receive(self, blob: Blob, offset: int, data: bytes) -> None:
        """Store one chunk. The file takes its place only once it is whole and has the right hash."""
        draft = self._scratch / (f"{blob.digest}.part" if len(data) < blob.size else uuid.uuid4().hex)
        with draft.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
        if offset + len(data) >= blob.size:
            if hash_files([draft]) != blob.digest:
                raise Unavailable("a file changed while it was being sent to a worker")
            draft.replace(self.path_of(blob))

    def folder_of(self, manifest: Manifest) -> Path:
        """Lay a manifest out as a folder of copies, and restore any copy that has been changed since."""
        folder = self._lasting / f"folder-{hash_values(repr(manifest))[:32]}"
        folder.mkdir(exist_ok=True)
        for name, mode in manifest.folders:
            (folder / name).mkdir(parents=True, exist_ok=True)
            (folder / name).chmod(mode)
        for name, blob, mode in manifest.files:
            if not _holds(folder / name, blob):
                shutil.copyfile(self.path_of(blob), draft := self._scratch / uuid.uuid4().hex)
                draft.chmod(mode)
                _move(draft, folder / name)
        for name, target in manifest.links:
            if not (folder / name).is_symlink():
                (draft := self._scratch / uuid.uuid4().hex).symlink_to(target)
                _move(draft, folder / name)
        return folder


def _move(draft: Path, target: Path) -> None:
    """Put a file in place in one step, since another job may be laying out the same folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(target)
