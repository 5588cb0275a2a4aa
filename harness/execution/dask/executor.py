"""Taking an order to a worker with the files that it lacks, and bringing the tensors back."""

from __future__ import annotations

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.domain.job import Job, Outcome
from harness.domain.machines import machine_key
from harness.errors import Unavailable
from harness.execution.dask.cluster import Cluster, Node
from harness.execution.dask.connection import Connection, WorkerLost
from harness.execution.dask.packed_spec import PackedSpec
from harness.execution.dask.service import Missing, Opened, Request, Returned, dismiss, serve
from harness.execution.dask.transfer import CHUNK_BYTES, Blob, PackedJob, Packer
from harness.frameworks.base import Framework

ENCLOSED_BYTES = 64 << 10
"""A file this small goes with its order, which is quicker than asking whether it is needed."""


class WorkerClient:
    def __init__(self, connection: Connection, scratch: Path, say: Callable[[str], None]) -> None:
        self._connection = connection
        self._scratch = scratch
        self._say = say
        self._client = uuid.uuid4().hex
        self._sent: dict[Node, set[Blob]] = defaultdict(set)
        self._sending: dict[Node, threading.Lock] = {}
        self.pulls_afresh = False

    def request(
        self, node: Node, action: str, *arguments: Any, files: Mapping[Blob, Path] | None = None
    ) -> Any:
        """Raises Unavailable, WorkerLost or Aborted."""
        files, sent = files or {}, self._sent[node]
        small = {
            blob: path.read_bytes()
            for blob, path in files.items()
            if blob.size <= ENCLOSED_BYTES and blob not in sent
        }
        request = Request(self._client, action, arguments, tuple(files), small, self.pulls_afresh)
        answer = self._connection.call(node.address, serve, request)
        if isinstance(answer, Missing):
            self._upload(node, {blob: files[blob] for blob in answer.blobs})
            answer = self._connection.call(node.address, serve, request)
        if isinstance(answer, Missing):
            raise Unavailable(f"the worker {node} can't keep the files that it is sent")
        if isinstance(answer, Unavailable):
            raise answer
        sent.update(small)
        return answer

    def brought_back(self, node: Node, returned: Returned) -> Outcome:
        (folder := self._scratch / uuid.uuid4().hex).mkdir()
        theirs = returned.outcome
        for name, content in returned.contents.items():
            with (folder / Path(name).name).open("wb") as file:
                if isinstance(content, bytes):
                    file.write(content)
                for offset in range(0, content if isinstance(content, int) else 0, CHUNK_BYTES):
                    file.write(self.request(node, "fetch", theirs.folder / name, offset))
        if any(isinstance(content, int) for content in returned.contents.values()):
            self.request(node, "discard", theirs)
        return theirs.moved_to(folder)

    def dismiss(self, nodes: list[Node]) -> None:
        self._connection.ask([each.address for each in nodes], dismiss, self._client)

    def _upload(self, node: Node, files: Mapping[Blob, Path]) -> None:
        # One thread at a time, and asking again, so that two cells don't both send their model.
        with self._sending.setdefault(node, threading.Lock()):
            probe = Request(self._client, "idle", (), tuple(files), None, self.pulls_afresh)
            answer = self._connection.call(node.address, serve, probe)
            for blob in answer.blobs if isinstance(answer, Missing) else ():
                if blob.is_lasting:
                    self._say(f"sending {files[blob].name} to {node}")
                with files[blob].open("rb") as file:
                    for offset in range(0, max(1, blob.size), CHUNK_BYTES):
                        self.request(node, "receive", blob, offset, file.read(CHUNK_BYTES))


MOST_LOSSES = 2
"""For one job, which may itself be what kills them."""


class RemoteExecutor:
    def __init__(
        self,
        framework: Framework,
        packed: PackedSpec,
        files: dict[Blob, Path],
        find_home: Callable[[], Node],
        cluster: Cluster,
        client: WorkerClient,
    ) -> None:
        """`find_home` raises Unavailable when no worker is left."""
        self.framework = framework
        self._packed = packed
        self._files = files
        self._find_home = find_home
        self._cluster = cluster
        self._client = client
        self._guard = threading.Lock()
        self._node: Node | None = None
        self._is_resting = True
        self._settled()

    def run(self, job: Job) -> Outcome:
        lost: list[str] = []
        packed = PackedJob.of(job, packer := Packer())
        while len(lost) < MOST_LOSSES:
            node, self._is_resting = self._settled(), False
            try:
                files = self._files | packer.sources
                returned = self._client.request(node, "run", self._packed, packed, files=files)
                return self._client.brought_back(node, returned)
            except WorkerLost:
                self._cluster.strike(node)
                lost.append(str(node))
        raise Unavailable(f"the workers {' and '.join(lost)} were both lost while they ran this cell")

    def time(self, job: Job) -> Outcome:
        return self.run(job)

    def stop_idle(self) -> None:
        if self._node in self._cluster.nodes and self._node and not self._is_resting:
            self._is_resting = True
            with suppress(WorkerLost, Unavailable):
                self._client.request(self._node, "stop_idle", self._packed)

    def _settled(self) -> Node:
        with self._guard:
            losses = 0
            while self._node is None or self._node not in self._cluster.nodes:
                if losses == MOST_LOSSES:
                    raise Unavailable("two workers were lost while they opened this environment")
                node = self._find_home()
                try:
                    opened: Opened = self._client.request(node, "open", self._packed, files=self._files)
                except WorkerLost:
                    self._cluster.strike(node)
                    losses += 1
                    continue
                self.package, self.version, self.info = opened.package, opened.version, opened.info
                self.host, self.fingerprint = opened.host, opened.fingerprint
                self._cluster.machines.setdefault(machine_key(opened.host), opened.host)
                self._node, self._is_resting = node, False
            return self._node
