"""The executor for an environment on a Dask worker, and the requests that it sends there."""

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
from harness.execution.dask.service import (
    ExecutorInfo,
    JobResponse,
    MissingFiles,
    Request,
    close_service,
    serve,
)
from harness.execution.dask.transfer import CHUNK_BYTES, Blob, PackedJob, Packer
from harness.frameworks.base import Framework

INLINE_BYTES = 64 << 10
"""A file this small goes with its request, which is quicker than asking whether it is needed."""


class WorkerClient:
    """Sends requests to the service on a worker, with the files that the worker lacks."""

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
        """Call the WorkerService method named `action`. Raise Unavailable, WorkerLost or Aborted."""
        files, sent = files or {}, self._sent[node]
        small = {
            blob: path.read_bytes()
            for blob, path in files.items()
            if blob.size <= INLINE_BYTES and blob not in sent
        }
        request = Request(self._client, action, arguments, tuple(files), small, self.pulls_afresh)
        answer = self._connection.call(node.address, serve, request)
        if isinstance(answer, MissingFiles):
            self._upload(node, {blob: files[blob] for blob in answer.blobs})
            answer = self._connection.call(node.address, serve, request)
        if isinstance(answer, MissingFiles):
            raise Unavailable(f"the worker {node} can't keep the files that it is sent")
        if isinstance(answer, Unavailable):
            raise answer
        sent.update(small)
        return answer

    def download(self, node: Node, response: JobResponse) -> Outcome:
        """Copy a job's tensors to this machine, and return its outcome with their new paths."""
        (folder := self._scratch / uuid.uuid4().hex).mkdir()
        theirs = response.outcome
        for name, content in response.contents.items():
            with (folder / Path(name).name).open("wb") as file:
                if isinstance(content, bytes):
                    file.write(content)
                for offset in range(0, content if isinstance(content, int) else 0, CHUNK_BYTES):
                    file.write(self.request(node, "fetch", theirs.folder / name, offset))
        if any(isinstance(content, int) for content in response.contents.values()):
            self.request(node, "discard", theirs)
        return theirs.moved_to(folder)

    def close_service(self, nodes: list[Node]) -> None:
        """Close this client's service on each of the workers."""
        self._connection.ask([each.address for each in nodes], close_service, self._client)

    def _upload(self, node: Node, files: Mapping[Blob, Path]) -> None:
        # One thread uploads at a time, and asks again first, so that two cells don't both send their model.
        with self._sending.setdefault(node, threading.Lock()):
            probe = Request(self._client, "idle", (), tuple(files), None, self.pulls_afresh)
            answer = self._connection.call(node.address, serve, probe)
            for blob in answer.blobs if isinstance(answer, MissingFiles) else ():
                if blob.is_lasting:
                    self._say(f"sending {files[blob].name} to {node}")
                with files[blob].open("rb") as file:
                    for offset in range(0, max(1, blob.size), CHUNK_BYTES):
                        self.request(node, "receive", blob, offset, file.read(CHUNK_BYTES))


MOST_LOSSES = 2
"""A job is given up after this many workers were lost, since it may be what kills them."""


class RemoteExecutor:
    """Runs jobs on one worker, and moves to another if that one is lost."""

    def __init__(
        self,
        framework: Framework,
        packed: PackedSpec,
        files: dict[Blob, Path],
        find_node: Callable[[], Node],
        cluster: Cluster,
        client: WorkerClient,
    ) -> None:
        """Open the environment. `find_node` picks a worker, and raises Unavailable when none is left."""
        self.framework = framework
        self._packed = packed
        self._files = files
        self._find_node = find_node
        self._cluster = cluster
        self._client = client
        self._guard = threading.Lock()
        self._node: Node | None = None
        self._is_idle = True
        self._open_node()

    def run(self, job: Job) -> Outcome:
        lost: list[str] = []
        packed = PackedJob.of(job, packer := Packer())
        while len(lost) < MOST_LOSSES:
            node, self._is_idle = self._open_node(), False
            try:
                files = self._files | packer.sources
                response = self._client.request(node, "run", self._packed, packed, files=files)
                return self._client.download(node, response)
            except WorkerLost:
                self._cluster.mark_lost(node)
                lost.append(str(node))
        raise Unavailable(f"the workers {' and '.join(lost)} were both lost while they ran this cell")

    def time(self, job: Job) -> Outcome:
        return self.run(job)

    def stop_idle(self) -> None:
        if self._node in self._cluster.nodes and self._node and not self._is_idle:
            self._is_idle = True
            with suppress(WorkerLost, Unavailable):
                self._client.request(self._node, "stop_idle", self._packed)

    def _open_node(self) -> Node:
        with self._guard:
            losses = 0
            while self._node is None or self._node not in self._cluster.nodes:
                if losses == MOST_LOSSES:
                    raise Unavailable("two workers were lost while they opened this environment")
                node = self._find_node()
                try:
                    info: ExecutorInfo = self._client.request(node, "open", self._packed, files=self._files)
                except WorkerLost:
                    self._cluster.mark_lost(node)
                    losses += 1
                    continue
                self.package, self.version, self.info = info.package, info.version, info.info
                self.host, self.fingerprint = info.host, info.fingerprint
                self._cluster.machines.setdefault(machine_key(info.host), info.host)
                self._node, self._is_idle = node, False
            return self._node
