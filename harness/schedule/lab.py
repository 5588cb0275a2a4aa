"""What a run has to work with: this machine, the cache, and the stations opened so far."""

from __future__ import annotations

import importlib
import os
import sys
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.domain.case import Case
from harness.domain.formats import model_for
from harness.domain.plan import (
    CaseSpec,
    Cell,
    ContainerSpec,
    EnvironmentSpec,
    InterpreterSpec,
    NoEnvironment,
    Plan,
    VirtualEnvSpec,
)
from harness.domain.results import Failure, HostInfo
from harness.envs.cache import Cache
from harness.envs.docker.container import Dock
from harness.envs.docker.engine import Engine, is_remote
from harness.envs.docker.environment import ContainerEnvironment
from harness.envs.docker.images import Workshop
from harness.envs.environment import Environment
from harness.envs.hardware import absence
from harness.envs.installer import Installer
from harness.envs.interpreter import Interpreter
from harness.envs.local import LocalSite
from harness.envs.processes import Processes
from harness.envs.virtualenv import VirtualEnv
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.schedule.local_station import LocalStation
from harness.schedule.once import Once
from harness.schedule.pool import WorkerPool
from harness.schedule.progress import Progress
from harness.schedule.quiet import Quiet
from harness.schedule.station import Station


class Lab:
    def __init__(self, cache: Cache, scratch: Path, host: HostInfo, progress: Progress) -> None:
        self.cache = cache
        self.host = host
        self.machines: dict[str, HostInfo] = {}
        self.may_change_machines = True
        """Whether a series may go on with other hardware, once its own is lost."""
        self.processes = Processes()
        self.quiet = Quiet(cache.locks, self.processes.check)
        self.evaluator = WorkerPool(self._evaluator_site, scratch, self.processes)
        self.scratch = scratch
        self.engine = Engine(cache)
        installer = Installer(cache.downloads, scratch, self.processes)
        self._shop = Workshop(Dock(self.engine, self.processes, scratch), cache, installer, progress.say)
        self._pools = [self.evaluator]
        self._environments: list[Environment] = []
        self._built: Once[EnvironmentSpec, Environment] = Once(self._build)
        self._stations: Once[EnvironmentSpec, Station] = Once(self._open)

    def obstacle(self, cell: Cell, case: Case | None) -> Failure | None:
        """Why a cell can't run, where that is known before anything is installed."""
        framework = FRAMEWORKS[cell.framework]
        readable = (*framework.formats, "script")
        if case and model_for(case, framework.formats, cell.settings).format not in readable:
            message = f"{framework.name} does not read {case.model.path.suffix} models"
            return Failure(kind="unsupported", stage="load", message=message, lack="format")
        if case and case.obstacle is not None:
            return Failure(kind="unsupported", stage="inputs", message=case.obstacle)
        if reason := self.device_absence(cell):
            return Failure(kind="unavailable", stage="device", message=reason)
        if isinstance(cell.environment, NoEnvironment):
            return Failure(kind="unavailable", stage="environment", message=cell.environment.reason)
        return None

    def device_absence(self, cell: Cell) -> str | None:
        """Another machine's devices are found by trying them in a container."""
        if isinstance(cell.environment, ContainerSpec) and is_remote():
            return None
        device = FRAMEWORKS[cell.framework].device(cell.device)
        return absence(device.hardware, self.host, device.card)

    @property
    def capacity(self) -> int:
        return self.host.cores

    def refresh_images(self) -> None:
        """From here on, a tag is looked up in its registry again."""
        self._shop = replace(self._shop, pulls_afresh=True)

    def spread(self, plan: Plan) -> Plan:
        """With each cell given to a machine, where there is a choice."""
        return plan

    def placed(self, cell: Cell) -> Cell:
        """The same, for a cell that was not planned."""
        return cell

    def host_of(self, cell: Cell) -> HostInfo:
        return self.host

    def build(self, cell: Cell) -> None:
        """Ahead of its station, which tells of any failure."""
        self.build_environment(cell.environment)

    def build_environment(self, spec: EnvironmentSpec) -> None:
        with suppress(Unavailable):
            self._built(spec)

    def station(self, spec: EnvironmentSpec) -> Station:
        """For a job on the CPU that is no cell. Raises Unavailable."""
        return self._stations(spec)

    def named(self, station: Station) -> str:
        """As the source of a reference."""
        return f"{station.framework.name} {station.version}"

    def station_of(self, cell: Cell) -> Station:
        return self.station(cell.environment)

    def timing_station(self, cell: Cell) -> Station:
        """On one host for all the cells that may be compared with it."""
        return self.station_of(cell)

    def rest_after(self, cell: Cell) -> None:
        """End its idle workers, which hold memory."""
        self.rest_environment(cell.environment)

    def rest_environment(self, spec: EnvironmentSpec) -> None:
        if station := self._stations.peek(spec):
            station.rest()

    def rest(self) -> None:
        for pool in self._pools:
            pool.rest()

    def stop(self) -> None:
        """End whatever is running, from any thread."""
        self.processes.stop()

    def close(self) -> None:
        self.rest()
        self.stop()
        for environment in self._environments:
            environment.close()

    def _environment(self, spec: EnvironmentSpec) -> Environment:
        if isinstance(spec, NoEnvironment):
            raise Unavailable(spec.reason)
        if isinstance(spec, VirtualEnvSpec):
            return VirtualEnv(spec, self.cache, self._shop.installer, self._shop.say)
        if isinstance(spec, InterpreterSpec):
            return Interpreter(spec, self.processes)
        return ContainerEnvironment(spec, self._shop, self.host)

    def _build(self, spec: EnvironmentSpec) -> Environment:
        self._environments.append(environment := self._environment(spec))
        with self.quiet.hold(alone=False):
            environment.prepare()
        return environment

    def _open(self, spec: EnvironmentSpec) -> Station:
        environment = self._built(spec)
        assert not isinstance(spec, NoEnvironment)
        self._pools.append(pool := WorkerPool(environment.site, self.scratch, self.processes))
        framework, folder = FRAMEWORKS[spec.framework], self.scratch / uuid.uuid4().hex
        return LocalStation(environment, framework, pool, folder, self.quiet, self.host)

    def _evaluator_site(self, variables: Mapping[str, str]) -> LocalSite:
        # The worker starts in another folder, and the host may have found onnx through a relative path.
        search_path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        merged = {**os.environ, "PYTHONPATH": search_path, **variables}
        return LocalSite(sys.executable, "evaluator", merged, self.processes)


def import_ahead(cells: Iterable[Cell], cases: Iterable[CaseSpec]) -> None:
    """These load on first use, and two threads that use one at once can get half of it."""
    has_containers = any(isinstance(cell.environment, ContainerSpec) for cell in cells)
    methods = {each.method for case in cases for each in case.compare.values()}
    names = ["numpy.ma", "numpy.random"] + ["docker"] * has_containers
    for name in names + ["scipy.optimize", "scipy.special"] * bool(methods & {"detections", "keypoints"}):
        importlib.import_module(name)
