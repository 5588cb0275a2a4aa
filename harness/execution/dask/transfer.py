"""Sending files to a worker, which knows them only by the hash of their content."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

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
        path = self.path_of(blob)
        return not path.is_file() or path.stat().st_size != blob.size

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
        """Lay a manifest out as a folder. It holds copies, so code that writes to them spoils nothing."""
        folder = self._lasting / f"folder-{hash_values(repr(manifest))[:32]}"
        if not folder.exists():
            (draft := self._scratch / uuid.uuid4().hex).mkdir()
            for name, blob, mode in manifest.files:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path_of(blob), draft / name)
                (draft / name).chmod(mode)
            # This fails if another job got there first, with the same files.
            with suppress(OSError):
                draft.rename(folder)
        return folder
