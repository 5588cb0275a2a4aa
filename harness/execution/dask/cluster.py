"""The workers of a Dask cluster: what each one has, and which one gets a cell."""

from __future__ import annotations

import asyncio
import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import harness
from harness.domain.machines import machine_key
from harness.domain.plan import Cell, ContainerSpec, EnvironmentSpec, Hardware, InterpreterSpec
from harness.domain.results import HostInfo
from harness.envs.cache import Cache
from harness.envs.docker.engine import Engine, is_remote
from harness.envs.hardware import absence, describe_host
from harness.errors import BadInput, Location, Unavailable
from harness.execution.dask.connection import Connection
from harness.files import code_fingerprint
from harness.frameworks import FRAMEWORKS

RESTART_S = 20.0


@dataclass(frozen=True, eq=False)
class Node:
    """One Dask worker. Its `kind` is the key of its hardware."""

    address: str
    host: HostInfo
    kind: str
    threads: int
    has_nanny: bool

    def __str__(self) -> str:
        return f"{self.host.name} ({self.address})"


class Cluster:
    """The workers that are alive. The constructor checks that they all have the client's software."""

    def __init__(self, connection: Connection, warn: Callable[[str], None]) -> None:
        self._connection = connection
        self._warn = warn
        self._guard = threading.RLock()
        self._reasons: dict[tuple[Requirements, Node], str | None] = {}
        self._assigned: dict[Hashable, Node] = {}
        self._load: Counter[Node] = Counter()
        self._expected_until = 0.0
        self.nodes: list[Node] = []
        self.machines: dict[str, HostInfo] = {}
        self.lost: list[Node] = []
        self._check_versions()
        self._add_new_workers()

    def capable(self, requirements: Requirements, kind: str | None = None) -> list[Node]:
        """Return the workers that meet the requirements, of one kind if it is given."""
        with self._guard:
            nodes = [each for each in self.nodes if kind in (None, each.kind)]
            return [each for each in nodes if self._why_not(requirements, each) is None]

    def why_none(self, requirements: Requirements) -> str | None:
        """Say why no worker meets the requirements, or return None if one does."""
        with self._guard:
            if self.capable(requirements):
                return None
            if lost := [each for each in self.lost if self._reasons.get((requirements, each)) is None]:
                return f"the worker {lost[-1]} was lost, and no other can serve this cell"
            reasons = dict.fromkeys(
                f"on {each.host.name}, {self._why_not(requirements, each)}" for each in self.nodes
            )
            return f"no worker can serve this cell: {'; '.join(reasons) or 'the scheduler has none'}"

    def node_for(
        self, purpose: Hashable, requirements: Requirements, kind: str | None, weight: int = 1
    ) -> Node | None:
        """Pick the least loaded capable worker, and keep to it for this purpose for as long as it lives."""
        with self._guard:
            capable = self.capable(requirements, kind)
            for key in (purpose, (purpose, requirements)):
                if self._assigned.get(key) not in self.nodes and capable:
                    self._assigned[key] = min(capable, key=lambda each: self._load[each] / each.threads)
                    self._load[self._assigned[key]] += weight
                if self._assigned.get(key) in capable:
                    return self._assigned[key]
            return None

    def mark_lost(self, node: Node) -> None:
        """Stop using a worker that has gone, and look for new ones."""
        with self._guard:
            if node in self.nodes:
                self._warn(f"the worker {node} was lost")
                self.nodes.remove(node)
                self.lost.append(node)
                self._add_new_workers()
                if node.has_nanny:
                    self._expected_until = time.monotonic() + RESTART_S

    def await_replacement(self, requirements: Requirements, kind: str | None) -> None:
        """Wait briefly for a capable worker, if there is none and Dask's nanny may be restarting one."""
        while time.monotonic() < self._expected_until and not self.capable(requirements, kind):
            time.sleep(RESTART_S / 50)
            with self._guard:
                self._add_new_workers()

    def _why_not(self, requirements: Requirements, node: Node) -> str | None:
        if requirements == Requirements():
            return None
        if (requirements, node) not in self._reasons:
            answer = self._connection.ask([node.address], why_not, requirements, node.host).get(node.address)
            self._reasons[requirements, node] = answer if answer is None else str(answer)
        return self._reasons[requirements, node]

    def _add_new_workers(self) -> None:
        threads = self._connection.threads()
        fresh = sorted(threads.keys() - {each.address for each in self.nodes})
        versions = self._connection.ask(fresh, own_version) if fresh else {}
        for address in fresh:
            if not self.lost:
                _check_same("infermatrix", own_version(), f"the worker {address}", versions.get(address))
            elif versions.get(address) != own_version():
                continue
            answer = self._connection.ask([address], describe).get(address)
            if isinstance(answer, (tuple, list)):
                host, has_nanny = answer
                self.nodes.append(Node(address, host, machine_key(host), threads[address], has_nanny))
                self.machines.setdefault(machine_key(host), host)
            else:
                self._warn(f"the worker {address} is left out, since it could not describe itself: {answer}")

    def _check_versions(self) -> None:
        """Check Python and Dask first, because nothing can be asked unless pickling works."""
        sides = self._connection.versions()
        own = sides.pop("the client")
        for side, packages in sides.items():
            pythons = (".".join(str(each.get("python")).split(".")[:2]) for each in (own, packages))
            _check_same("Python", next(pythons), side, next(pythons))
            _check_same("distributed", own.get("distributed"), side, packages.get("distributed"))
        theirs = self._connection.ask_scheduler(own_version)
        _check_same("infermatrix", own_version(), "the scheduler", theirs)


def _check_same(what: str, own: object, side: str, theirs: object) -> None:
    if theirs != own:
        has = f"{what} {theirs}" if isinstance(theirs, str) else f"no {what} with a fleet ({theirs})"
        hint = f"Install the same {what} on the client, the scheduler and every worker, and restart them."
        raise BadInput(f"{side} has {has}, and this client has {own}", hint, Location("--scheduler"))


NANNY_VARIABLES = {"PYTHONHASHSEED": "6640"}


@dataclass(frozen=True)
class Requirements:
    """What a worker must have to run a cell."""

    hardware: Hardware = "cpu"
    card: int | None = None
    engine: bool = False
    interpreter: str | None = None

    @classmethod
    def of_environment(
        cls, spec: EnvironmentSpec, hardware: Hardware = "cpu", card: int | None = None
    ) -> Requirements:
        interpreter = spec.path if isinstance(spec, InterpreterSpec) else None
        return cls(hardware, card, isinstance(spec, ContainerSpec), interpreter)

    @classmethod
    def of(cls, cell: Cell) -> Requirements:
        device = FRAMEWORKS[cell.framework].device(cell.device)
        return cls.of_environment(cell.environment, device.hardware, device.card)


def own_version() -> str:
    """Return our version with a hash of the code, since two checkouts can differ under one number."""
    return f"{harness.__version__} ({code_fingerprint()[:8]})"


async def describe(dask_worker: Any) -> tuple[HostInfo, bool]:
    """On a worker, describe its machine and say whether a nanny would restart it."""
    if dask_worker.nanny:
        _undo_nanny()
    return await asyncio.to_thread(describe_host), bool(dask_worker.nanny)


async def why_not(requirements: Requirements, host: HostInfo) -> str | None:
    """On a worker, say which requirement it does not meet, or return None."""
    return await asyncio.to_thread(_why_not, requirements, host)


def _why_not(requirements: Requirements, host: HostInfo) -> str | None:
    if requirements.interpreter and shutil.which(requirements.interpreter) is None:
        return f"there is no interpreter at {requirements.interpreter}"
    if not (requirements.engine and is_remote()) and (
        reason := absence(requirements.hardware, host, requirements.card)
    ):
        return reason
    try:
        _ = requirements.engine and Engine(Cache()).version
    except Unavailable as error:
        return error.cause
    return None


def _undo_nanny() -> None:
    """Undo the nanny's limit of one thread for each library, because the thread count changes verdicts."""
    import dask.config

    for name, value in {**NANNY_VARIABLES, **dask.config.get("distributed.nanny.pre-spawn-environ")}.items():
        if os.environ.get(name) == str(value):
            del os.environ[name]
