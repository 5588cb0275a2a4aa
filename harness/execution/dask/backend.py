"""The backend whose executors are on the workers of a Dask cluster."""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.domain.plan import Cell, EnvironmentSpec, NoEnvironment, Plan
from harness.domain.progress import Progress
from harness.domain.results import HostInfo
from harness.envs.cache import Cache
from harness.envs.index_settings import user_indexes
from harness.errors import Aborted, Unavailable
from harness.execution.base import Backend, Executor
from harness.execution.dask.cluster import Cluster, Node
from harness.execution.dask.connection import Address, Connection, WorkerLost
from harness.execution.dask.executor import RemoteExecutor, WorkerClient
from harness.execution.dask.packed_spec import PackedSpec
from harness.execution.dask.requirements import Requirements
from harness.execution.dask.transfer import Packer
from harness.execution.keyed_cache import KeyedCache
from harness.frameworks import FRAMEWORKS


@dataclass(frozen=True)
class Assignment:
    """An environment, and the workers that may run it. Each assignment gets one executor."""

    spec: EnvironmentSpec
    requirements: Requirements
    kind: str | None = None
    may_change_kind: bool = True
    worker: Node | None = None
    """The worker that it must stay on. Timing sets this."""


class DaskBackend(Backend):
    """Spreads cells over the kinds of machine in a cluster. Workers with the same hardware are one kind."""

    def __init__(
        self, address: Address, cache: Cache, scratch: Path, host: HostInfo, progress: Progress
    ) -> None:
        super().__init__(cache, scratch, host, progress)
        self._say = progress.say
        self._indexes = user_indexes()
        self._executors: KeyedCache[Assignment, RemoteExecutor] = KeyedCache(self._open)
        self._remote: list[RemoteExecutor] = []
        self._kinds: dict[tuple[str, str], str | None] = {}
        self._kind_of: dict[EnvironmentSpec, str | None] = {}
        self._load: Counter[str] = Counter()
        with ExitStack() as unless_ready:
            unless_ready.callback(super().close)
            self._connection = unless_ready.enter_context(closing(Connection(address, self.processes.check)))
            self._cluster = Cluster(self._connection, progress.warn, self.processes.check)
            unless_ready.pop_all()
        self._client = WorkerClient(self._connection, scratch, progress.say)
        self.machines = self._cluster.machines

    @property
    def capacity(self) -> int:
        return max(1, sum(each.threads for each in self._cluster.nodes))

    def refresh_images(self) -> None:
        self._client.pulls_afresh = True

    def assign_all(self, plan: Plan) -> Plan:
        sizes = Counter(cell.block for cell in plan.cells)
        required: dict[str, dict[Requirements, None]] = {block: {} for block in sizes}
        for cell in plan.cells:
            required[cell.block][Requirements.of(cell)] = None
        for block, size in sizes.most_common():
            self._choose_kind((block, ""), list(required[block]), size)
        cells = [each for cell in plan.cells for each in self._on_each_kind(cell) or [self.assign(cell)]]
        shares = Counter((cell.environment, cell.machine, Requirements.of(cell)) for cell in cells)
        for (spec, kind, requirements), size in shares.most_common():
            self._kind_of.setdefault(spec, kind)
            self._cluster.node_for((spec, kind), requirements, kind, size)
        return replace(plan, cells=tuple(cells))

    def assign(self, cell: Cell) -> Cell:
        """Keep a series on one kind of machine, or a release would be blamed for a machine's fault."""
        if cell.machine in self.machines:
            return cell
        requirements = Requirements.of(cell)
        kind = self._choose_kind((cell.block, ""), [requirements], 1)
        if not self._cluster.capable(requirements, kind):
            kind = self._choose_kind((cell.block, cell.device), [requirements], 1)
        return replace(cell, machine=kind, on_each_hardware=False)

    def device_absence(self, cell: Cell) -> str | None:
        requirements = replace(Requirements.of(cell), interpreter=None, engine=False, framework=None)
        reason = self._cluster.why_none(requirements)
        # A lost worker is not a missing device, which `nightly` would report as a regression.
        return None if self._cluster.left_out or self._cluster.lost_among(requirements) else reason

    def build(self, cell: Cell) -> None:
        with suppress(Unavailable):
            node, packer = self._node_for(_assignment(cell)), Packer()
            packed = PackedSpec.of(cell.environment, self._indexes, packer)
            self._say(f"preparing {cell.package} {cell.version or cell.requested} on {node}")
            try:
                self._client.request(node, "build", packed, files=packer.sources)
            except WorkerLost as error:
                self._cluster.mark_lost(node, error)

    def executor(self, spec: EnvironmentSpec) -> Executor:
        """Use the kind that runs the cells, or another machine's fault would become their reference."""
        kind = self._kind_of.get(spec) or next(iter(self._kinds.values()), None)
        return self._executors(Assignment(spec, Requirements.of_environment(spec), kind))

    def describe(self, executor: Executor) -> str:
        name = super().describe(executor)
        return (
            f"{name} ({executor.host.cpu})"
            if len({each.cpu for each in self.machines.values()}) > 1
            else name
        )

    def executor_for(self, cell: Cell) -> Executor:
        return self._executors(_assignment(cell))

    def timing_executor(self, cell: Cell) -> Executor:
        assignment = _assignment(cell)
        timing_node = self._cluster.node_for(
            ("timing", cell.machine), assignment.requirements, cell.machine, 0
        )
        return self._executors(replace(assignment, worker=timing_node or self._node_for(assignment)))

    def stop_idle_for(self, cell: Cell) -> None:
        if executor := self._executors.peek(_assignment(cell)):
            executor.stop_idle()

    def stop_idle(self) -> None:
        super().stop_idle()
        for executor in self._remote:
            executor.stop_idle()

    def close(self) -> None:
        self._remote.clear()
        with suppress(Aborted):
            if self._cluster.nodes:
                self._client.close_service(self._cluster.nodes)
        self._connection.close()
        super().close()

    def _on_each_kind(self, cell: Cell) -> list[Cell]:
        capable = self._cluster.capable(Requirements.of(cell)) if cell.on_each_hardware else []
        return [replace(cell, machine=kind) for kind in sorted({each.kind for each in capable})]

    def _choose_kind(self, key: tuple[str, str], required: list[Requirements], size: int) -> str | None:
        """Choose the kind that serves the most, so that a GPU is timed beside its CPU, then the idlest."""

        def cost(kind: str) -> tuple[int, float]:
            threads = sum(each.threads for each in self._cluster.capable(Requirements(), kind))
            unserved = sum(not self._cluster.capable(each, kind) for each in required)
            return unserved, self._load[kind] / threads

        if key not in self._kinds:
            kinds = sorted({each.kind for each in self._cluster.nodes})
            self._kinds[key] = min(kinds, key=cost, default=None)
            self._load[self._kinds[key] or ""] += size
        return self._kinds[key]

    def _node_for(self, assignment: Assignment) -> Node:
        if assignment.worker is not None:
            if assignment.worker not in self._cluster.nodes:
                raise Unavailable(f"the worker {assignment.worker} {self._cluster.lost[assignment.worker]}")
            return assignment.worker
        self._cluster.await_replacement(assignment.requirements, assignment.kind)
        may_change_kind = assignment.may_change_kind and (self.may_change_machines or not self._cluster.lost)
        for kind in (assignment.kind, None) if may_change_kind else (assignment.kind,):
            if node := self._cluster.node_for((assignment.spec, kind), assignment.requirements, kind):
                return node
        raise Unavailable(
            self._cluster.why_none(assignment.requirements) or "the last worker with this hardware was lost"
        )

    def _another_for(self, assignment: Assignment, failed: list[Node]) -> Node | None:
        """Return a worker like those that failed. Timing never moves, since its samples are compared."""
        if assignment.worker is not None:
            return None
        return self._cluster.another(assignment.requirements, failed[0].kind, failed)

    def _open(self, assignment: Assignment) -> RemoteExecutor:
        if isinstance(assignment.spec, NoEnvironment):
            raise Unavailable(assignment.spec.reason)
        packed = PackedSpec.of(assignment.spec, self._indexes, packer := Packer())
        framework = FRAMEWORKS[assignment.spec.framework]
        executor = RemoteExecutor(
            framework,
            packed,
            packer.sources,
            partial(self._node_for, assignment),
            partial(self._another_for, assignment),
            self._cluster,
            self._client,
        )
        self._remote.append(executor)
        return executor


def _assignment(cell: Cell) -> Assignment:
    return Assignment(cell.environment, Requirements.of(cell), cell.machine, not cell.on_each_hardware)
