"""The part of a fleet run that runs on each Dask worker: a local backend for each client."""

from __future__ import annotations

import asyncio
import os
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.domain.job import Outcome
from harness.domain.plan import EnvironmentSpec
from harness.domain.progress import NoProgress
from harness.domain.results import EnvironmentInfo, HostInfo
from harness.envs.cache import Cache
from harness.envs.index_settings import user_indexes
from harness.envs.processes import Cancelled
from harness.errors import BadInput, Unavailable
from harness.execution.base import open_backend
from harness.execution.dask.packed_spec import PackedSpec
from harness.execution.dask.transfer import CHUNK_BYTES, Blob, BlobStore, PackedJob
from harness.execution.local import LocalBackend
from harness.execution.timing_lock import TimingLock

ABANDONED_S = 600.0
"""A client that has been silent this long has died. If it comes back, it gets a new service."""


class WorkerFault(Unavailable):
    """The worker's own machine failed, as with a full disk. Another worker may well succeed."""


@dataclass(frozen=True)
class Request:
    """A call of the WorkerService method named `action`, with the files that it needs."""

    client: str
    action: str
    arguments: tuple[Any, ...]
    required: tuple[Blob, ...] = ()
    inline: Mapping[Blob, bytes] | None = None
    pulls_afresh: bool = False


@dataclass(frozen=True)
class MissingFiles:
    """The answer to a request whose files the worker does not have yet."""

    blobs: list[Blob]


@dataclass(frozen=True)
class ExecutorInfo:
    """What the client needs to know of an executor on a worker."""

    package: str
    version: str
    info: EnvironmentInfo
    host: HostInfo
    fingerprint: str


@dataclass(frozen=True)
class JobResponse:
    """A job's outcome, on its way back to the client."""

    outcome: Outcome
    contents: dict[str, bytes | int]
    """The bytes of each tensor file, or only their sizes if they are too large and must be fetched."""


class WorkerService:
    """Builds environments and runs jobs for one client. Each public method is an action of a Request."""

    def __init__(self, pulls_afresh: bool) -> None:
        self._stack = ExitStack()
        self._backend = self._stack.enter_context(open_backend(LocalBackend, Cache(), NoProgress()))
        if pulls_afresh:
            self._backend.refresh_images()
        # Workers that share a host need not share a cache, where the usual lock lies.
        self._timing_lock = TimingLock(
            Path(tempfile.gettempdir(), f"infermatrix-{os.getuid()}"), self._backend.processes.check
        )
        self._indexes = user_indexes()
        self.blobs = BlobStore(self._backend.cache.models / "sent", self._backend.scratch / "sent")
        self.busy, self.last_used = 0, time.monotonic()

    def receive(self, blob: Blob, offset: int, data: bytes) -> None:
        self.blobs.receive(blob, offset, data)

    def idle(self) -> None:
        """Do nothing. The client uses this to ask which files are missing."""

    def build(self, packed: PackedSpec) -> None:
        self._backend.build_environment(self._spec(packed))

    def open(self, packed: PackedSpec) -> ExecutorInfo:
        executor = self._backend.executor(self._spec(packed))
        return ExecutorInfo(
            executor.package, executor.version, executor.info, executor.host, executor.fingerprint
        )

    def run(self, packed: PackedSpec, job: PackedJob) -> JobResponse:
        executor = self._backend.executor(self._spec(packed))
        own = job.unpacked(self.blobs.folder_of(job.model), self.blobs.path_of)
        is_timed = own.purpose == "time"
        with self._timing_lock.hold(alone=True) if is_timed else nullcontext():
            outcome = executor.time(own) if is_timed else executor.run(own)
        sizes = {path.name: path.stat().st_size for path in outcome.tensor_files()}
        if sum(sizes.values()) > CHUNK_BYTES:
            return JobResponse(outcome, dict(sizes))
        contents: dict[str, bytes | int] = {name: (outcome.folder / name).read_bytes() for name in sizes}
        outcome.discard()
        return JobResponse(outcome, contents)

    def fetch(self, path: Path, offset: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def discard(self, outcome: Outcome) -> None:
        outcome.discard()

    def stop_idle(self, packed: PackedSpec) -> None:
        self._backend.stop_idle_in(self._spec(packed))

    def close(self) -> None:
        self._backend.stop()
        self._stack.close()

    def _spec(self, packed: PackedSpec) -> EnvironmentSpec:
        return packed.unpacked(self._indexes, self.blobs.folder_of)


_SERVICES: dict[str, WorkerService] = {}
_CLOSED: set[str] = set()
_GUARD = threading.Lock()


def serve(request: Request) -> Any:
    """Carry out a request. A fault of this machine is returned as Unavailable, since it is no release's."""
    try:
        with _service_for(request) as service:
            for blob, data in (request.inline or {}).items():
                if service.blobs.lacks(blob):
                    service.receive(blob, 0, data)
            if missing := list(filter(service.blobs.lacks, request.required)):
                return MissingFiles(missing)
            return getattr(service, request.action)(*request.arguments)
    except Unavailable as error:
        return error
    except (BadInput, OSError, Cancelled) as error:
        cause = error.cause if isinstance(error, BadInput) else str(error)
        return WorkerFault(cause or "the worker's service was stopped")


async def close_service(client: str) -> None:
    """End everything that a client has running on this worker."""
    await asyncio.to_thread(_close, client, True)


@contextmanager
def _service_for(request: Request) -> Iterator[WorkerService]:
    with _GUARD:
        if request.client in _CLOSED:
            raise Cancelled
        if request.client not in _SERVICES:
            _SERVICES[request.client] = WorkerService(request.pulls_afresh)
            threading.Thread(target=_watch, args=[request.client], daemon=True).start()
        service = _SERVICES[request.client]
        service.busy += 1
    try:
        yield service
    finally:
        with _GUARD:
            service.busy, service.last_used = service.busy - 1, time.monotonic()


def _watch(client: str) -> None:
    while client in _SERVICES:
        time.sleep(ABANDONED_S / 20)
        _close(client, False)


def _close(client: str, is_asked: bool) -> None:
    with _GUARD:
        service = _SERVICES.get(client)
        if is_asked:
            _CLOSED.add(client)
        elif service is None or service.busy or time.monotonic() - service.last_used < ABANDONED_S:
            return
        _SERVICES.pop(client, None)
    if service is not None:
        service.close()
