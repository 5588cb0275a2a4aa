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

from harness.domain.outcome import Outcome
from harness.domain.plan import EnvironmentSpec
from harness.domain.results import EnvironmentInfo, HostInfo
from harness.envs.cache import Cache
from harness.envs.index_settings import user_indexes
from harness.envs.processes import Cancelled
from harness.errors import BadInput, Unavailable
from harness.fleet.depot import Depot
from harness.fleet.packed_spec import PackedSpec
from harness.fleet.parcels import CHUNK_BYTES, Blob, PackedJob
from harness.schedule.premises import open_lab
from harness.schedule.progress import Silence
from harness.schedule.quiet import Quiet

ABANDONED_S = 600.0
"""A client that has been silent this long has died. Should it come back, its outpost is made again."""


@dataclass(frozen=True)
class Order:
    client: str
    action: str
    arguments: tuple[Any, ...]
    needs: tuple[Blob, ...] = ()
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


class Outpost:
    def __init__(self, pulls_afresh: bool) -> None:
        self._stack = ExitStack()
        self._lab = self._stack.enter_context(open_lab(Cache(), Silence()))
        if pulls_afresh:
            self._lab.refresh_images()
        # Workers that share a host need not share a cache, where the usual lock lies.
        self._turns = Quiet(
            Path(tempfile.gettempdir(), f"infermatrix-{os.getuid()}"), self._lab.processes.check
        )
        self._indexes = user_indexes()
        self.depot = Depot(self._lab.cache.models / "sent", self._lab.scratch / "sent")
        self.busy, self.last_used = 0, time.monotonic()

    def receive(self, blob: Blob, offset: int, data: bytes) -> None:
        self.depot.receive(blob, offset, data)

    def idle(self) -> None:
        """For an order that only asks what is missing."""

    def build(self, packed: PackedSpec) -> None:
        self._lab.build_environment(self._spec(packed))

    def open(self, packed: PackedSpec) -> Opened:
        station = self._lab.station(self._spec(packed))
        return Opened(station.package, station.version, station.info, station.host, station.fingerprint)

    def run(self, packed: PackedSpec, job: PackedJob) -> Returned:
        station = self._lab.station(self._spec(packed))
        own = job.unpacked(self.depot.folder_of(job.model), self.depot.path_of)
        is_timed = own.purpose == "time"
        with self._turns.hold(alone=True) if is_timed else nullcontext():
            outcome = station.time(own) if is_timed else station.run(own)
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

    def rest(self, packed: PackedSpec) -> None:
        self._lab.rest_environment(self._spec(packed))

    def close(self) -> None:
        self._lab.stop()
        self._stack.close()

    def _spec(self, packed: PackedSpec) -> EnvironmentSpec:
        return packed.unpacked(self._indexes, self.depot.folder_of)


_OUTPOSTS: dict[str, Outpost] = {}
_DISMISSED: set[str] = set()
_GUARD = threading.Lock()


def serve(order: Order) -> Any:
    """A fault of this machine is returned as Unavailable, since it is no release's."""
    try:
        with _outpost_for(order) as outpost:
            for blob, data in (order.enclosed or {}).items():
                if outpost.depot.lacks(blob):
                    outpost.receive(blob, 0, data)
            if missing := list(filter(outpost.depot.lacks, order.needs)):
                return Missing(missing)
            return getattr(outpost, order.action)(*order.arguments)
    except Unavailable as error:
        return error
    except (BadInput, OSError, Cancelled) as error:
        return Unavailable(f"on the worker: {error or 'it was stopped'}")


async def dismiss(client: str) -> None:
    await asyncio.to_thread(_close, client, True)


@contextmanager
def _outpost_for(order: Order) -> Iterator[Outpost]:
    with _GUARD:
        if order.client in _DISMISSED:
            raise Cancelled
        if order.client not in _OUTPOSTS:
            _OUTPOSTS[order.client] = Outpost(order.pulls_afresh)
            threading.Thread(target=_watch, args=[order.client], daemon=True).start()
        outpost = _OUTPOSTS[order.client]
        outpost.busy += 1
    try:
        yield outpost
    finally:
        with _GUARD:
            outpost.busy, outpost.last_used = outpost.busy - 1, time.monotonic()


def _watch(client: str) -> None:
    while client in _OUTPOSTS:
        time.sleep(ABANDONED_S / 20)
        _close(client, False)


def _close(client: str, is_dismissed: bool) -> None:
    with _GUARD:
        outpost = _OUTPOSTS.get(client)
        if is_dismissed:
            _DISMISSED.add(client)
        elif outpost is None or outpost.busy or time.monotonic() - outpost.last_used < ABANDONED_S:
            return
        _OUTPOSTS.pop(client, None)
    if outpost is not None:
        outpost.close()
