"""What a run has to work with: this machine, the cache, and the stations opened so far."""

from __future__ import annotations

import importlib
import os
import sys
import threading
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.domain.case import Case
from harness.domain.formats import model_for
from harness.domain.plan import (
    Cell,
    ContainerSpec,
    EnvironmentSpec,
    InterpreterSpec,
    NoEnvironment,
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
from harness.schedule.pool import WorkerPool
from harness.schedule.progress import Progress
from harness.schedule.quiet import Quiet
from harness.schedule.station import Station


class Lab:
    def __init__(self, cache: Cache, scratch: Path, host: HostInfo, progress: Progress) -> None:
        self.cache = cache
        self.host = host
        self.processes = Processes()
        self.quiet = Quiet(cache.locks, self.processes.check)
        self.evaluator = WorkerPool(self._evaluator_site, scratch, self.processes)
        self.scratch = scratch
        self.engine = Engine(cache)
        installer = Installer(cache.downloads, scratch, self.processes)
        self._shop = Workshop(Dock(self.engine, self.processes, scratch), cache, installer, progress.say)
        self._pools = [self.evaluator]
        self._environments: list[Environment] = []
        self._stations: dict[EnvironmentSpec, Station | Unavailable] = {}
        self._opening: dict[EnvironmentSpec, threading.Lock] = {}

    def obstacle(self, cell: Cell, case: Case) -> Failure | None:
        """Why a cell can't run, where that is known before anything is downloaded."""
        framework = FRAMEWORKS[cell.framework]
        if model_for(case, framework.formats, cell.settings).format not in (*framework.formats, "script"):
            message = f"{framework.name} does not read {case.model.path.suffix} models"
            return Failure(kind="unsupported", stage="load", message=message, lack="format")
        if case.obstacle is not None:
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

    def station(self, spec: EnvironmentSpec) -> Station:
        """Opened once, by whichever thread asks first. Raises Unavailable."""
        if isinstance(spec, NoEnvironment):
            raise Unavailable(spec.reason)
        with self._opening.setdefault(spec, threading.Lock()):
            if spec not in self._stations:
                try:
                    self._stations[spec] = self._open(spec)
                except Unavailable as error:
                    self._stations[spec] = error
        station = self._stations[spec]
        if isinstance(station, Unavailable):
            raise Unavailable(station.cause, station.log)
        return station

    def rest(self) -> None:
        for pool in self._pools:
            pool.rest()

    def close(self) -> None:
        self.rest()
        self.processes.stop()
        for environment in self._environments:
            environment.close()

    def _environment(self, spec: VirtualEnvSpec | InterpreterSpec | ContainerSpec) -> Environment:
        if isinstance(spec, VirtualEnvSpec):
            return VirtualEnv(spec, self.cache, self._shop.installer, self._shop.say)
        if isinstance(spec, InterpreterSpec):
            return Interpreter(spec, self.processes)
        return ContainerEnvironment(spec, self._shop, self.host)

    def _open(self, spec: VirtualEnvSpec | InterpreterSpec | ContainerSpec) -> Station:
        environment = self._environment(spec)
        pool = WorkerPool(environment.site, self.scratch, self.processes)
        self._environments.append(environment)
        self._pools.append(pool)
        framework = FRAMEWORKS[spec.framework]
        return Station(environment, framework, pool, self.scratch / uuid.uuid4().hex, self.quiet, self.host)

    def _evaluator_site(self, variables: Mapping[str, str]) -> LocalSite:
        # The worker starts in another folder, and the host may have found onnx through a relative path.
        search_path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        merged = {**os.environ, "PYTHONPATH": search_path, **variables}
        return LocalSite(sys.executable, "evaluator", merged, self.processes)


def import_ahead(cells: Iterable[Cell], cases: Iterable[Case]) -> None:
    """These load on first use, and two threads that use one at once can get half of it."""
    has_containers = any(isinstance(cell.environment, ContainerSpec) for cell in cells)
    methods = {each.method for case in cases for each in case.spec.compare.values()}
    names = ["numpy.ma", "numpy.random"] + ["docker"] * has_containers
    for name in names + ["scipy.optimize", "scipy.special"] * bool(methods & {"detections", "keypoints"}):
        importlib.import_module(name)
