"""The executor for an environment on a Dask worker, and the requests that it sends there."""

from __future__ import annotations

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from harness.domain.job import Job, Outcome
from harness.domain.machines import machine_key
from harness.domain.results import Failure
from harness.errors import DeviceUnavailable, Unavailable
from harness.execution.dask.cluster import Cluster, Node, by_reason
from harness.execution.dask.connection import Connection, WorkerLost
from harness.execution.dask.packed_spec import PackedSpec
from harness.execution.dask.service import (
    ExecutorInfo,
    JobResponse,
    MissingFiles,
    Request,
    WorkerFault,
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
            raise WorkerFault("it can't keep the files that it is sent")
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


MOST_FAILURES = 3
"""A failure that may be the environment's own, such as a broken build, is tried on this many workers."""

Answer = TypeVar("Answer")


class _NotRun(Unavailable):
    """A job came back `unavailable`, as it does when the worker's disk or memory runs out."""

    def __init__(self, outcome: Outcome, failure: Failure) -> None:
        super().__init__(failure.message)
        self.outcome, self.failure = outcome, failure


class RemoteExecutor:
    """Runs jobs on one worker. It moves to another if that one is lost, or fails where another succeeds."""

    def __init__(
        self,
        framework: Framework,
        packed: PackedSpec,
        files: dict[Blob, Path],
        find_node: Callable[[], Node],
        find_another: Callable[[list[Node]], Node | None],
        cluster: Cluster,
        client: WorkerClient,
    ) -> None:
        """Open the environment.

        `find_node` picks a worker, and raises Unavailable when none is left. `find_another` is given the
        workers that have failed, and picks one more of their kind.
        """
        self.framework = framework
        self._packed = packed
        self._files = files
        self._find_node = find_node
        self._find_another = find_another
        self._cluster = cluster
        self._client = client
        self._opened: dict[Node, ExecutorInfo] = {}
        self._node: Node | None = None
        self._in_use: set[Node] = set()
        self._on_a_worker(lambda node: None, "opened this environment")

    def run(self, job: Job) -> Outcome:
        packed = PackedJob.of(job, packer := Packer())

        def run_on(node: Node) -> Outcome:
            files = self._files | packer.sources
            response = self._client.request(node, "run", self._packed, packed, files=files)
            outcome = self._client.download(node, response)
            if (failure := outcome.failure) and failure.kind == "unavailable" and not failure.is_internal:
                raise _NotRun(outcome, failure)
            return outcome

        try:
            return self._on_a_worker(run_on, "ran this cell")
        except _NotRun as error:
            return replace(error.outcome, failure=error.failure)

    def time(self, job: Job) -> Outcome:
        return self.run(job)

    def stop_idle(self) -> None:
        in_use, self._in_use = self._in_use, set()
        for node in filter(self._cluster.nodes.__contains__, list(in_use)):
            try:
                with suppress(Unavailable):
                    self._client.request(node, "stop_idle", self._packed)
            except WorkerLost as error:
                self._cluster.mark_lost(node, error)

    def _open_on(self, node: Node) -> ExecutorInfo:
        if node not in self._opened:
            self._opened[node] = self._client.request(node, "open", self._packed, files=self._files)
        return self._opened[node]

    def _on_a_worker(self, act: Callable[[Node], Answer], activity: str) -> Answer:
        """Call `act` with the current worker, and then with others until one succeeds. Raise Unavailable."""
        lost: list[str] = []
        failed: dict[Node, Unavailable] = {}
        while len(lost) < MOST_LOSSES:
            if (node := self._next_node(failed)) is None:
                raise _on_all(failed)
            try:
                info = self._open_on(node)
                self._in_use.add(node)
                answer = act(node)
            except WorkerLost as error:
                self._cluster.mark_lost(node, error)
                lost.append(str(node))
            except Unavailable as error:
                failed[node] = error
            else:
                for other, fault in failed.items():
                    self._cluster.mark_faulty(other, fault.cause, node)
                self.package, self.version, self.info = info.package, info.version, info.info
                self.host, self.fingerprint, self._node = info.host, info.fingerprint, node
                self._cluster.machines.setdefault(machine_key(info.host), info.host)
                return answer
        raise Unavailable(f"the workers {' and '.join(lost)} were both lost while they {activity}")

    def _next_node(self, failed: Mapping[Node, Unavailable]) -> Node | None:
        if not failed:
            return self._node if self._node and self._node in self._cluster.nodes else self._find_node()
        unexplained = sum(not isinstance(each, WorkerFault) for each in failed.values())
        return self._find_another(list(failed)) if unexplained < MOST_FAILURES else None


def _on_all(failed: Mapping[Node, Unavailable]) -> Unavailable:
    """Combine the failures of every worker that was tried into one error that names them."""
    # The cell is recorded by the worker that got furthest, and a faulty worker says nothing of its device.
    last = max(
        failed.values(), key=lambda each: (isinstance(each, _NotRun), not isinstance(each, WorkerFault))
    )
    causes = {each.cause for each in failed.values()}
    message = by_reason((node, each.cause) for node, each in failed.items())
    if len(causes) == 1:
        message = f"{last.cause} (on {' and '.join(map(str, failed))})"
    if isinstance(last, _NotRun):
        return _NotRun(last.outcome, last.failure.model_copy(update={"message": message}))
    return (DeviceUnavailable if isinstance(last, DeviceUnavailable) else Unavailable)(message, last.log)
