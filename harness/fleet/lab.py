"""A lab whose stations are on the workers of a fleet."""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.domain.plan import Cell, EnvironmentSpec, NoEnvironment, Plan
from harness.domain.results import HostInfo
from harness.envs.cache import Cache
from harness.envs.index_settings import user_indexes
from harness.errors import Aborted, Unavailable
from harness.fleet.connection import Address, Connection, WorkerLost
from harness.fleet.courier import Courier
from harness.fleet.packed_spec import PackedSpec
from harness.fleet.parcels import Packer
from harness.fleet.remote_station import RemoteStation
from harness.fleet.roster import Member, Roster
from harness.fleet.survey import Need
from harness.frameworks import FRAMEWORKS
from harness.schedule.lab import Lab
from harness.schedule.once import Once
from harness.schedule.progress import Progress
from harness.schedule.station import Station


@dataclass(frozen=True)
class Posting:
    spec: EnvironmentSpec
    need: Need
    kind: str | None = None
    may_change_kind: bool = True
    worker: Member | None = None
    """For timing, which must not move."""


class FleetLab(Lab):
    def __init__(
        self, address: Address, cache: Cache, scratch: Path, host: HostInfo, progress: Progress
    ) -> None:
        super().__init__(cache, scratch, host, progress)
        self._say = progress.say
        self._indexes = user_indexes()
        self._posted: Once[Posting, RemoteStation] = Once(self._post)
        self._remote: list[RemoteStation] = []
        self._kinds: dict[tuple[str, str], str | None] = {}
        self._kind_of: dict[EnvironmentSpec, str | None] = {}
        self._load: Counter[str] = Counter()
        with ExitStack() as unless_ready:
            unless_ready.callback(super().close)
            self._connection = unless_ready.enter_context(closing(Connection(address, self.processes.check)))
            self._roster = Roster(self._connection, progress.warn)
            unless_ready.pop_all()
        self._courier = Courier(self._connection, scratch, progress.say)
        self.machines = self._roster.machines

    @property
    def capacity(self) -> int:
        return max(1, sum(each.threads for each in self._roster.members))

    def refresh_images(self) -> None:
        self._courier.pulls_afresh = True

    def spread(self, plan: Plan) -> Plan:
        sizes = Counter(cell.block for cell in plan.cells)
        needs: dict[str, dict[Need, None]] = {block: {} for block in sizes}
        for cell in plan.cells:
            needs[cell.block][Need.of(cell)] = None
        for block, size in sizes.most_common():
            self._choose_kind((block, ""), list(needs[block]), size)
        cells = [each for cell in plan.cells for each in self._on_each_kind(cell) or [self.placed(cell)]]
        shares = Counter((cell.environment, cell.machine, Need.of(cell)) for cell in cells)
        for (spec, kind, need), size in shares.most_common():
            self._kind_of.setdefault(spec, kind)
            self._roster.home((spec, kind), need, kind, size)
        return replace(plan, cells=tuple(cells))

    def placed(self, cell: Cell) -> Cell:
        """A series stays on one kind of machine, or a release would be blamed for a machine's fault."""
        if cell.machine in self.machines:
            return cell
        need = Need.of(cell)
        kind = self._choose_kind((cell.block, ""), [need], 1)
        if not self._roster.able(need, kind):
            kind = self._choose_kind((cell.block, cell.device), [need], 1)
        return replace(cell, machine=kind, on_each_hardware=False)

    def device_absence(self, cell: Cell) -> str | None:
        need = replace(Need.of(cell), interpreter=None, engine=False)
        self._roster.await_replacement(need, None)
        return self._roster.why_none(need)

    def host_of(self, cell: Cell) -> HostInfo:
        return self.machines.get(cell.machine or "", self.host)

    def build(self, cell: Cell) -> None:
        with suppress(Unavailable, WorkerLost):
            member, packer = self._home(_posting(cell)), Packer()
            packed = PackedSpec.of(cell.environment, self._indexes, packer)
            self._say(f"preparing {cell.package} {cell.version or cell.requested} on {member}")
            self._courier.order(member, "build", packed, files=packer.sources)

    def station(self, spec: EnvironmentSpec) -> Station:
        """On the kind that runs the cells, or a fault of another machine would become their reference."""
        kind = self._kind_of.get(spec) or next(iter(self._kinds.values()), None)
        return self._posted(Posting(spec, Need.of_environment(spec), kind))

    def named(self, station: Station) -> str:
        name = super().named(station)
        return (
            f"{name} ({station.host.cpu})" if len({each.cpu for each in self.machines.values()}) > 1 else name
        )

    def station_of(self, cell: Cell) -> Station:
        return self._posted(_posting(cell))

    def timing_station(self, cell: Cell) -> Station:
        posting = _posting(cell)
        timer = self._roster.home(("timing", cell.machine), posting.need, cell.machine, 0)
        return self._posted(replace(posting, worker=timer or self._home(posting)))

    def rest_after(self, cell: Cell) -> None:
        if station := self._posted.peek(_posting(cell)):
            station.rest()

    def rest(self) -> None:
        super().rest()
        for station in self._remote:
            station.rest()

    def close(self) -> None:
        self._remote.clear()
        with suppress(Aborted):
            if self._roster.members:
                self._courier.dismiss(self._roster.members)
        self._connection.close()
        super().close()

    def _on_each_kind(self, cell: Cell) -> list[Cell]:
        able = self._roster.able(Need.of(cell)) if cell.on_each_hardware else []
        return [replace(cell, machine=kind) for kind in sorted({each.kind for each in able})]

    def _choose_kind(self, key: tuple[str, str], needs: list[Need], size: int) -> str | None:
        """The one that serves the most, so that a GPU is timed beside its CPU; then the least busy."""

        def demerit(kind: str) -> tuple[int, float]:
            threads = sum(each.threads for each in self._roster.able(Need(), kind))
            return sum(not self._roster.able(need, kind) for need in needs), self._load[kind] / threads

        if key not in self._kinds:
            kinds = sorted({each.kind for each in self._roster.members})
            self._kinds[key] = min(kinds, key=demerit, default=None)
            self._load[self._kinds[key] or ""] += size
        return self._kinds[key]

    def _home(self, posting: Posting) -> Member:
        if posting.worker is not None:
            if posting.worker not in self._roster.members:
                raise Unavailable(f"the worker {posting.worker} was lost")
            return posting.worker
        self._roster.await_replacement(posting.need, posting.kind)
        may_change_kind = posting.may_change_kind and (self.may_change_machines or not self._roster.lost)
        for kind in (posting.kind, None) if may_change_kind else (posting.kind,):
            if member := self._roster.home((posting.spec, kind), posting.need, kind):
                return member
        raise Unavailable(
            self._roster.why_none(posting.need) or "the last worker with this hardware was lost"
        )

    def _post(self, posting: Posting) -> RemoteStation:
        if isinstance(posting.spec, NoEnvironment):
            raise Unavailable(posting.spec.reason)
        packed = PackedSpec.of(posting.spec, self._indexes, packer := Packer())
        framework = FRAMEWORKS[posting.spec.framework]
        station = RemoteStation(
            framework, packed, packer.sources, lambda: self._home(posting), self._roster, self._courier
        )
        self._remote.append(station)
        return station


def _posting(cell: Cell) -> Posting:
    return Posting(cell.environment, Need.of(cell), cell.machine, not cell.on_each_hardware)
