"""A station on a worker. If that worker is lost, it moves to another."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.domain.machines import machine_key
from harness.domain.outcome import Job, Outcome
from harness.errors import Unavailable
from harness.fleet.connection import WorkerLost
from harness.fleet.courier import Courier
from harness.fleet.outpost import Opened
from harness.fleet.packed_spec import PackedSpec
from harness.fleet.parcels import Blob, PackedJob, Packer
from harness.fleet.roster import Member, Roster
from harness.frameworks.description import Framework

MOST_LOSSES = 2
"""For one job, which may itself be what kills them."""


class RemoteStation:
    def __init__(
        self,
        framework: Framework,
        packed: PackedSpec,
        files: dict[Blob, Path],
        find_home: Callable[[], Member],
        roster: Roster,
        courier: Courier,
    ) -> None:
        """`find_home` raises Unavailable when no worker is left."""
        self.framework = framework
        self._packed = packed
        self._files = files
        self._find_home = find_home
        self._roster = roster
        self._courier = courier
        self._guard = threading.Lock()
        self._member: Member | None = None
        self._is_resting = True
        self._settled()

    def run(self, job: Job) -> Outcome:
        lost: list[str] = []
        packed = PackedJob.of(job, packer := Packer())
        while len(lost) < MOST_LOSSES:
            member, self._is_resting = self._settled(), False
            try:
                files = self._files | packer.sources
                returned = self._courier.order(member, "run", self._packed, packed, files=files)
                return self._courier.brought_back(member, returned)
            except WorkerLost:
                self._roster.strike(member)
                lost.append(str(member))
        raise Unavailable(f"the workers {' and '.join(lost)} were both lost while they ran this cell")

    def time(self, job: Job) -> Outcome:
        return self.run(job)

    def rest(self) -> None:
        if self._member in self._roster.members and self._member and not self._is_resting:
            self._is_resting = True
            with suppress(WorkerLost, Unavailable):
                self._courier.order(self._member, "rest", self._packed)

    def _settled(self) -> Member:
        with self._guard:
            losses = 0
            while self._member is None or self._member not in self._roster.members:
                if losses == MOST_LOSSES:
                    raise Unavailable("two workers were lost while they opened this environment")
                member = self._find_home()
                try:
                    opened: Opened = self._courier.order(member, "open", self._packed, files=self._files)
                except WorkerLost:
                    self._roster.strike(member)
                    losses += 1
                    continue
                self.package, self.version, self.info = opened.package, opened.version, opened.info
                self.host, self.fingerprint = opened.host, opened.fingerprint
                self._roster.machines.setdefault(machine_key(opened.host), opened.host)
                self._member, self._is_resting = member, False
            return self._member
