"""The workers: what each has, and which gets what."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from harness.domain.machines import machine_key
from harness.domain.results import HostInfo
from harness.errors import BadInput, Location
from harness.fleet import survey
from harness.fleet.connection import Connection
from harness.fleet.survey import Need

RESTART_S = 20.0


@dataclass(frozen=True, eq=False)
class Member:
    address: str
    host: HostInfo
    kind: str
    threads: int
    has_nanny: bool

    def __str__(self) -> str:
        return f"{self.host.name} ({self.address})"


class Roster:
    def __init__(self, connection: Connection, warn: Callable[[str], None]) -> None:
        self._connection = connection
        self._warn = warn
        self._guard = threading.RLock()
        self._reasons: dict[tuple[Need, Member], str | None] = {}
        self._homes: dict[Hashable, Member] = {}
        self._load: Counter[Member] = Counter()
        self._expected_until = 0.0
        self.members: list[Member] = []
        self.machines: dict[str, HostInfo] = {}
        self.lost: list[Member] = []
        self._check_versions()
        self._enrol()

    def able(self, need: Need, kind: str | None = None) -> list[Member]:
        with self._guard:
            members = [each for each in self.members if kind in (None, each.kind)]
            return [each for each in members if self._why_not(need, each) is None]

    def why_none(self, need: Need) -> str | None:
        with self._guard:
            if self.able(need):
                return None
            if lost := [each for each in self.lost if self._reasons.get((need, each)) is None]:
                return f"the worker {lost[-1]} was lost, and no other can serve this cell"
            reasons = dict.fromkeys(
                f"on {each.host.name}, {self._why_not(need, each)}" for each in self.members
            )
            return f"no worker can serve this cell: {'; '.join(reasons) or 'the scheduler has none'}"

    def home(self, purpose: Hashable, need: Need, kind: str | None, weight: int = 1) -> Member | None:
        """The same worker for the same purpose, for as long as it lives and is able."""
        with self._guard:
            able = self.able(need, kind)
            for key in (purpose, (purpose, need)):
                if self._homes.get(key) not in self.members and able:
                    self._homes[key] = min(able, key=lambda each: self._load[each] / each.threads)
                    self._load[self._homes[key]] += weight
                if self._homes.get(key) in able:
                    return self._homes[key]
            return None

    def strike(self, member: Member) -> None:
        with self._guard:
            if member in self.members:
                self._warn(f"the worker {member} was lost")
                self.members.remove(member)
                self.lost.append(member)
                self._enrol()
                if member.has_nanny:
                    self._expected_until = time.monotonic() + RESTART_S

    def await_replacement(self, need: Need, kind: str | None) -> None:
        """If none is able just now, and a nanny may be starting one."""
        while time.monotonic() < self._expected_until and not self.able(need, kind):
            time.sleep(RESTART_S / 50)
            with self._guard:
                self._enrol()

    def _why_not(self, need: Need, member: Member) -> str | None:
        if need == Need():
            return None
        if (need, member) not in self._reasons:
            answer = self._connection.ask([member.address], survey.why_not, need, member.host).get(
                member.address
            )
            self._reasons[need, member] = answer if answer is None else str(answer)
        return self._reasons[need, member]

    def _enrol(self) -> None:
        threads = self._connection.threads()
        fresh = sorted(threads.keys() - {each.address for each in self.members})
        versions = self._connection.ask(fresh, survey.own_version) if fresh else {}
        for address in fresh:
            if not self.lost:
                _check_same(
                    "infermatrix", survey.own_version(), f"the worker {address}", versions.get(address)
                )
            elif versions.get(address) != survey.own_version():
                continue
            answer = self._connection.ask([address], survey.describe).get(address)
            if isinstance(answer, (tuple, list)):
                host, has_nanny = answer
                self.members.append(Member(address, host, machine_key(host), threads[address], has_nanny))
                self.machines.setdefault(machine_key(host), host)
            else:
                self._warn(f"the worker {address} is left out, since it could not describe itself: {answer}")

    def _check_versions(self) -> None:
        """First what pickling needs, without which nothing else can be asked."""
        sides = self._connection.versions()
        own = sides.pop("the client")
        for side, packages in sides.items():
            pythons = (".".join(str(each.get("python")).split(".")[:2]) for each in (own, packages))
            _check_same("Python", next(pythons), side, next(pythons))
            _check_same("distributed", own.get("distributed"), side, packages.get("distributed"))
        theirs = self._connection.ask_scheduler(survey.own_version)
        _check_same("infermatrix", survey.own_version(), "the scheduler", theirs)


def _check_same(what: str, own: object, side: str, theirs: object) -> None:
    if theirs != own:
        has = f"{what} {theirs}" if isinstance(theirs, str) else f"no {what} with a fleet ({theirs})"
        hint = f"Install the same {what} on the client, the scheduler and every worker, and restart them."
        raise BadInput(f"{side} has {has}, and this client has {own}", hint, Location("--scheduler"))
