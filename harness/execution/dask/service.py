"""A client's lab on a worker. `serve` and `dismiss` run there."""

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
from harness.execution.dask.packed_spec import PackedSpec
from harness.execution.dask.transfer import CHUNK_BYTES, Blob, BlobStore, PackedJob
from harness.execution.local import open_lab
from harness.execution.timing_lock import TimingLock

ABANDONED_S = 600.0
"""A client that has been silent this long has died. Should it come back, its outpost is made again."""


@dataclass(frozen=True)
class Request:
    client: str
    action: str
    arguments: tuple[Any, ...]
    required: tuple[Blob, ...] = ()
    enclosed: Mapping[Blob, bytes] | None = None
    pulls_afresh: bool = False


@dataclass(frozen=True)
class Missing:
    blobs: list[Blob]


@dataclass(frozen=True)
class Opened:
    package: str
    version: str
    info: EnvironmentInfo
    host: HostInfo
    fingerprint: str


@dataclass(frozen=True)
class Returned:
    outcome: Outcome
    contents: dict[str, bytes | int]
    """Of its tensors; or their sizes, where they are too large, and wait to be fetched."""


class WorkerService:
    def __init__(self, pulls_afresh: bool) -> None:
        self._stack = ExitStack()
        self._backend = self._stack.enter_context(open_lab(Cache(), NoProgress()))
        if pulls_afresh:
            self._backend.refresh_images()
        # Workers that share a host need not share a cache, where the usual lock lies.
        self._turns = TimingLock(
            Path(tempfile.gettempdir(), f"infermatrix-{os.getuid()}"), self._backend.processes.check
        )
        self._indexes = user_indexes()
        self.blobs = BlobStore(self._backend.cache.models / "sent", self._backend.scratch / "sent")
        self.busy, self.last_used = 0, time.monotonic()

    def receive(self, blob: Blob, offset: int, data: bytes) -> None:
        self.blobs.receive(blob, offset, data)

    def idle(self) -> None:
        """For an order that only asks what is missing."""

    def build(self, packed: PackedSpec) -> None:
        self._backend.build_environment(self._spec(packed))

    def open(self, packed: PackedSpec) -> Opened:
        executor = self._backend.executor(self._spec(packed))
        return Opened(executor.package, executor.version, executor.info, executor.host, executor.fingerprint)

    def run(self, packed: PackedSpec, job: PackedJob) -> Returned:
        executor = self._backend.executor(self._spec(packed))
        own = job.unpacked(self.blobs.folder_of(job.model), self.blobs.path_of)
        is_timed = own.purpose == "time"
        with self._turns.hold(alone=True) if is_timed else nullcontext():
            outcome = executor.time(own) if is_timed else executor.run(own)
        sizes = {path.name: path.stat().st_size for path in outcome.tensor_files()}
        if sum(sizes.values()) > CHUNK_BYTES:
            return Returned(outcome, dict(sizes))
        contents: dict[str, bytes | int] = {name: (outcome.folder / name).read_bytes() for name in sizes}
        outcome.discard()
        return Returned(outcome, contents)

    def fetch(self, path: Path, offset: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def discard(self, outcome: Outcome) -> None:
        outcome.discard()

    def stop_idle(self, packed: PackedSpec) -> None:
        self._backend.rest_environment(self._spec(packed))

    def close(self) -> None:
        self._backend.stop()
        self._stack.close()

    def _spec(self, packed: PackedSpec) -> EnvironmentSpec:
        return packed.unpacked(self._indexes, self.blobs.folder_of)


_SERVICES: dict[str, WorkerService] = {}
_DISMISSED: set[str] = set()
_GUARD = threading.Lock()


def serve(request: Request) -> Any:
    """A fault of this machine is returned as Unavailable, since it is no release's."""
    try:
        with _service_for(request) as service:
            for blob, data in (request.enclosed or {}).items():
                if service.blobs.lacks(blob):
                    service.receive(blob, 0, data)
            if missing := list(filter(service.blobs.lacks, request.required)):
                return Missing(missing)
            return getattr(service, request.action)(*request.arguments)
    except Unavailable as error:
        return error
    except (BadInput, OSError, Cancelled) as error:
        return Unavailable(f"on the worker: {error or 'it was stopped'}")


async def dismiss(client: str) -> None:
    await asyncio.to_thread(_close, client, True)


@contextmanager
def _service_for(request: Request) -> Iterator[WorkerService]:
    with _GUARD:
        if request.client in _DISMISSED:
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


def _close(client: str, is_dismissed: bool) -> None:
    with _GUARD:
        service = _SERVICES.get(client)
        if is_dismissed:
            _DISMISSED.add(client)
        elif service is None or service.busy or time.monotonic() - service.last_used < ABANDONED_S:
            return
        _SERVICES.pop(client, None)
    if service is not None:
        service.close()
