"""Taking an order to a worker with the files that it lacks, and bringing the tensors back."""

from __future__ import annotations

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from harness.domain.outcome import Outcome
from harness.errors import Unavailable
from harness.fleet.connection import Connection
from harness.fleet.outpost import Missing, Order, Returned, dismiss, serve
from harness.fleet.parcels import CHUNK_BYTES, Blob
from harness.fleet.roster import Member

ENCLOSED_BYTES = 64 << 10
"""A file this small goes with its order, which is quicker than asking whether it is needed."""


class Courier:
    def __init__(self, connection: Connection, scratch: Path, say: Callable[[str], None]) -> None:
        self._connection = connection
        self._scratch = scratch
        self._say = say
        self._client = uuid.uuid4().hex
        self._sent: dict[Member, set[Blob]] = defaultdict(set)
        self._sending: dict[Member, threading.Lock] = {}
        self.pulls_afresh = False

    def order(
        self, member: Member, action: str, *arguments: Any, files: Mapping[Blob, Path] | None = None
    ) -> Any:
        """Raises Unavailable, WorkerLost or Aborted."""
        files, sent = files or {}, self._sent[member]
        small = {
            blob: path.read_bytes()
            for blob, path in files.items()
            if blob.size <= ENCLOSED_BYTES and blob not in sent
        }
        order = Order(self._client, action, arguments, tuple(files), small, self.pulls_afresh)
        answer = self._connection.call(member.address, serve, order)
        if isinstance(answer, Missing):
            self._upload(member, {blob: files[blob] for blob in answer.blobs})
            answer = self._connection.call(member.address, serve, order)
        if isinstance(answer, Missing):
            raise Unavailable(f"the worker {member} can't keep the files that it is sent")
        if isinstance(answer, Unavailable):
            raise answer
        sent.update(small)
        return answer

    def brought_back(self, member: Member, returned: Returned) -> Outcome:
        (folder := self._scratch / uuid.uuid4().hex).mkdir()
        theirs = returned.outcome
        for name, content in returned.contents.items():
            with (folder / Path(name).name).open("wb") as file:
                if isinstance(content, bytes):
                    file.write(content)
                for offset in range(0, content if isinstance(content, int) else 0, CHUNK_BYTES):
                    file.write(self.order(member, "fetch", theirs.folder / name, offset))
        if any(isinstance(content, int) for content in returned.contents.values()):
            self.order(member, "discard", theirs)
        return theirs.moved_to(folder)

    def dismiss(self, members: list[Member]) -> None:
        self._connection.ask([each.address for each in members], dismiss, self._client)

    def _upload(self, member: Member, files: Mapping[Blob, Path]) -> None:
        # One thread at a time, and asking again, so that two cells don't both send their model.
        with self._sending.setdefault(member, threading.Lock()):
            probe = Order(self._client, "idle", (), tuple(files), None, self.pulls_afresh)
            answer = self._connection.call(member.address, serve, probe)
            for blob in answer.blobs if isinstance(answer, Missing) else ():
                if blob.is_lasting:
                    self._say(f"sending {files[blob].name} to {member}")
                with files[blob].open("rb") as file:
                    for offset in range(0, max(1, blob.size), CHUNK_BYTES):
                        self.order(member, "receive", blob, offset, file.read(CHUNK_BYTES))
