"""The workers of a Dask cluster: what each one has, and which one gets a cell."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from harness.domain.machines import machine_key
from harness.domain.results import HostInfo
from harness.errors import BadInput, Location
from harness.execution.dask.connection import Connection, WorkerFrozen, WorkerLost
from harness.execution.dask.requirements import Refusal, Requirements, describe, own_version, refusal

RESTART_S, THAW_S = 20.0, 90.0
"""A cell with no other worker waits this long for a nanny to restart its own, or for a frozen one to wake."""
POLL_S = 0.4


@dataclass(frozen=True, eq=False)
class Node:
    """One Dask worker. Its `kind` is the key of its hardware, and `name` is Dask's name for it."""

    address: str
    name: str
    host: HostInfo
    kind: str
    threads: int
    has_nanny: bool

    def __str__(self) -> str:
        where = self.address if self.name == self.address else f"{self.name}, {self.address}"
        return f"{self.host.name} ({where})"


def by_reason(reasons: Iterable[tuple[object, str]]) -> str:
    """Give each distinct reason once, after the names of the workers that have it."""
    workers = defaultdict(list)
    for worker, reason in reasons:
        workers[reason.rstrip(".")].append(str(worker))
    return "; ".join(f"on {' and '.join(names)}, {reason}" for reason, names in workers.items())


class Cluster:
    """The workers that are alive. The constructor checks that they all have the client's software."""

    def __init__(
        self, connection: Connection, warn: Callable[[str], None], check: Callable[[], None]
    ) -> None:
        """`check` is called while waiting, and raises if the run is stopping."""
        self._connection = connection
        self._warn = warn
        self._check = check
        self._guard = threading.RLock()
        self._refusals: dict[tuple[Requirements, Node], Refusal | None] = {}
        self._assigned: dict[Hashable, Node] = {}
        self._load: Counter[Node] = Counter()
        self._expected_until = 0.0
        self._reported: set[tuple[Node, str]] = set()
        self._faulty: set[Node] = set()
        self.nodes: list[Node] = []
        self.machines: dict[str, HostInfo] = {}
        self.lost: dict[Node, str] = {}
        """The workers that have gone, each with the words for what happened to it."""
        self.left_out: dict[str, str] = {}
        """The addresses of the workers that could not say what they have, each with the reason."""
        self._check_versions()
        self._add_new_workers()

    def capable(self, requirements: Requirements, kind: str | None = None) -> list[Node]:
        """Return the workers that meet the requirements, of one kind if it is given."""
        with self._guard:
            if requirements != Requirements():
                self._ask_about(requirements)
            nodes = [each for each in self.nodes if kind in (None, each.kind)]
            return [each for each in nodes if self._refusals.get((requirements, each)) is None]

    def why_none(self, requirements: Requirements) -> str | None:
        """Say why no worker meets the requirements, or return None if one does."""
        with self._guard:
            if self.capable(requirements):
                return None
            if lost := self.lost_among(requirements):
                return f"the worker {lost[-1]} {self.lost[lost[-1]]}, and no other can serve this cell"
            refusals = [(each, self._refusals.get((requirements, each))) for each in self.nodes]
            # A missing device is the machine's, whichever workers run on it.
            named = [(node if why.is_fault else node.host.name, why.reason) for node, why in refusals if why]
            reasons = by_reason(dict.fromkeys([*named, *self.left_out.items()]))
            return f"no worker can serve this cell: {reasons or 'the scheduler has none'}"

    def lost_among(self, requirements: Requirements) -> list[Node]:
        """Return the lost workers that may have met the requirements."""
        with self._guard:
            return [each for each in self.lost if self._refusals.get((requirements, each)) is None]

    def node_for(
        self, purpose: Hashable, requirements: Requirements, kind: str | None, weight: int = 1
    ) -> Node | None:
        """Pick the least loaded capable worker, and keep to it for this purpose for as long as it is well."""
        with self._guard:
            capable = self.capable(requirements, kind)
            capable = [each for each in capable if each not in self._faulty] or capable
            for key in (purpose, (purpose, requirements)):
                # The purpose's own worker may lack one device, and is still kept for the others.
                keepable = self.nodes if key == purpose else capable
                if capable and self._assigned.get(key) not in keepable:
                    self._assigned[key] = min(capable, key=self._busyness)
                    self._load[self._assigned[key]] += weight
                if self._assigned.get(key) in capable:
                    return self._assigned[key]
            return None

    def another(self, requirements: Requirements, kind: str, tried: Collection[Node]) -> Node | None:
        """Return the least loaded capable worker of one kind that has not been tried, if there is one."""
        with self._guard:
            untried = [each for each in self.capable(requirements, kind) if each not in tried]
            return min(untried, key=lambda each: (each in self._faulty, self._busyness(each)), default=None)

    def mark_faulty(self, node: Node, cause: str, replacement: Node) -> None:
        """Warn that a worker failed where another succeeded, and prefer the others from here on."""
        with self._guard:
            self._load[replacement] += 1
            if node not in self._faulty:
                self._faulty.add(node)
                self._warn(f"the worker {node} failed, so its cells move to {replacement}: {cause}")

    def mark_lost(self, node: Node, error: WorkerLost) -> None:
        """Stop using a worker that has gone or is frozen, and look for new ones."""
        with self._guard:
            if node in self.nodes:
                self._warn(f"the worker {node} {error}, so its cells move to another if there is one")
                self.nodes.remove(node)
                self.lost[node] = str(error)
                self._add_new_workers()
                patience_s = THAW_S if isinstance(error, WorkerFrozen) else RESTART_S * node.has_nanny
                self._expected_until = max(self._expected_until, time.monotonic() + patience_s)

    def await_replacement(self, requirements: Requirements, kind: str | None) -> None:
        """If no worker is capable, wait for one that its nanny is restarting or that may wake up."""
        while time.monotonic() < self._expected_until and not self.capable(requirements, kind):
            if not any(kind in (None, each.kind) for each in self.lost_among(requirements)):
                return
            self._check()
            time.sleep(POLL_S)
            with self._guard:
                self._add_new_workers()

    def _busyness(self, node: Node) -> float:
        return self._load[node] / node.threads

    def _ask_about(self, requirements: Requirements) -> None:
        """Ask each worker once whether it meets the requirements, and give one warning for their faults."""
        while unasked := [each for each in self.nodes if (requirements, each) not in self._refusals]:
            hosts = {each.address: each.host for each in unasked}
            answers, faults = self._connection.ask(list(hosts), refusal, requirements, hosts), []
            for node in unasked:
                answer = answers[node.address]
                if isinstance(answer, WorkerLost):
                    self._refusals[requirements, node] = None
                    self.mark_lost(node, answer)
                    continue
                found = Refusal(str(answer), is_fault=True) if isinstance(answer, Exception) else answer
                self._refusals[requirements, node] = found
                if found and found.is_fault and (node, found.reason) not in self._reported:
                    faults.append((node, found.reason))
            if faults:
                self._reported.update(faults)
                self._warn(f"not every worker can be used: {by_reason(faults)}")

    def _add_new_workers(self) -> None:
        threads = self._connection.threads()
        awake = threads.keys() - self._connection.frozen()
        fresh = sorted(awake - {each.address for each in self.nodes} - self.left_out.keys())
        for address, version in self._connection.ask(fresh, own_version).items():
            if not self.lost and isinstance(version, WorkerLost):
                self._leave_out(address, f"it {version}")
            elif not self.lost:
                _check_same("infermatrix", own_version(), f"the worker {address}", version)
            if version != own_version():
                continue
            answer = self._connection.ask([address], describe)[address]
            if isinstance(answer, Exception):
                self._leave_out(address, f"it could not describe itself: {answer}")
                continue
            host, name, has_nanny = answer
            self.nodes.append(Node(address, name, host, machine_key(host), threads[address], has_nanny))
            self.machines.setdefault(machine_key(host), host)

    def _leave_out(self, address: str, reason: str) -> None:
        self.left_out[address] = reason
        self._warn(f"the worker {address} is left out, since {reason}")

    def _check_versions(self) -> None:
        """Check Python and Dask first, because nothing can be asked unless pickling works."""
        _check_packages("the scheduler", self._connection.scheduler_versions())
        theirs = self._connection.ask_scheduler(own_version)
        _check_same("infermatrix", own_version(), "the scheduler", theirs)
        for address, packages in self._connection.worker_versions(sorted(self._connection.threads())).items():
            if isinstance(packages, Exception):
                self._leave_out(
                    address, f"it {packages}" if isinstance(packages, WorkerLost) else str(packages)
                )
            else:
                _check_packages(f"the worker {address}", packages)


def _check_packages(side: str, packages: dict[str, Any]) -> None:
    from distributed.versions import get_versions

    own = get_versions()["packages"]
    pythons = (".".join(str(each.get("python")).split(".")[:2]) for each in (own, packages))
    _check_same("Python", next(pythons), side, next(pythons))
    _check_same("distributed", own["distributed"], side, packages.get("distributed"))


def _check_same(what: str, own: object, side: str, theirs: object) -> None:
    if theirs != own:
        has = f"{what} {theirs}" if isinstance(theirs, str) else f"no {what} with a fleet ({theirs})"
        hint = f"Install the same {what} on the client, the scheduler and every worker, and restart them."
        raise BadInput(f"{side} has {has}, and this client has {own}", hint, Location("--scheduler"))
