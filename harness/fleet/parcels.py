"""Files on their way to a worker, which knows them only by their content."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from harness.domain.outcome import Job
from harness.envs.site import placed_beside
from harness.hashing import hash_files

CHUNK_BYTES = 8 << 20
"""The most in one message, so that neither side nor the scheduler holds a whole model."""


@dataclass(frozen=True)
class Blob:
    digest: str
    size: int
    is_lasting: bool
    """Kept in the worker's cache, and not just for this run."""


@dataclass(frozen=True)
class Parcel:
    """A folder: each file's name in it, content and permissions."""

    files: tuple[tuple[str, Blob, int], ...]


class Packer:
    def __init__(self) -> None:
        self.sources: dict[Blob, Path] = {}

    def blob(self, path: Path, is_lasting: bool) -> Blob:
        status = path.stat()
        blob = Blob(_digest(path, status.st_size, status.st_mtime_ns), status.st_size, is_lasting)
        self.sources[blob] = path
        return blob

    def parcel(self, files: Mapping[str, Path]) -> Parcel:
        modes = {name: 0o755 if os.access(path, os.X_OK) else 0o644 for name, path in files.items()}
        return Parcel(tuple((name, self.blob(path, True), modes[name]) for name, path in files.items()))


@lru_cache(maxsize=4096)
def _digest(path: Path, size: int, changed: int) -> str:
    return hash_files([path])


@dataclass(frozen=True)
class PackedJob:
    job: Job
    model: Parcel
    tensors: Mapping[Path, Blob]

    @classmethod
    def of(cls, job: Job, packer: Packer) -> PackedJob:
        model = packer.parcel({placed_beside(path, job.model.path): path for path in _model_files(job)})
        paths = (*job.inputs.values(), *(job.second_inputs or {}).values())
        return cls(job, model, {path: packer.blob(path, False) for path in paths})

    def unpacked(self, folder: Path, path_of: Callable[[Blob], Path]) -> Job:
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
