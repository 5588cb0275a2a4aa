"""What a run has to work with: this machine, the cache, and the stations opened so far."""

from __future__ import annotations

import importlib
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from harness.domain.case import Case
from harness.domain.format_matching import model_for
from harness.domain.model_formats import SCRIPT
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
from harness.domain.progress import Progress
from harness.domain.results import Failure, HostInfo
from harness.envs.base import Environment
from harness.envs.cache import Cache
from harness.envs.docker.container import ContainerContext
from harness.envs.docker.engine import Engine, is_remote
from harness.envs.docker.environment import ContainerEnvironment
from harness.envs.docker.images import BuildContext
from harness.envs.eviction import size_limit, trim
from harness.envs.hardware import absence, describe_host
from harness.envs.installer import Installer
from harness.envs.interpreter import Interpreter
from harness.envs.local_transport import LocalTransport
from harness.envs.processes import Processes
from harness.envs.virtualenv import VirtualEnv
from harness.errors import Unavailable
from harness.execution.base import Executor
from harness.execution.keyed_cache import KeyedCache
from harness.execution.local_executor import LocalExecutor
from harness.execution.timing_lock import TimingLock
from harness.execution.workers import WorkerPool
from harness.frameworks import FRAMEWORKS
from harness.worker.protocol import EVALUATOR


class Backend:
    def __init__(self, cache: Cache, scratch: Path, host: HostInfo, progress: Progress) -> None:
        self.cache = cache
        self.host = host
        self.machines: dict[str, HostInfo] = {}
        self.may_change_machines = True
        """Whether a series may go on with other hardware, once its own is lost."""
        self.processes = Processes()
        self.timing_lock = TimingLock(cache.locks, self.processes.check)
        self.evaluator = WorkerPool(self._evaluator_site, scratch, self.processes)
        self.scratch = scratch
        self.engine = Engine(cache)
        installer = Installer(cache.downloads, scratch, self.processes)
        self._build_context = BuildContext(
            ContainerContext(self.engine, self.processes, scratch), cache, installer, progress.say
        )
        self._pools = [self.evaluator]
        self._environments: list[Environment] = []
        self._built: KeyedCache[EnvironmentSpec, Environment] = KeyedCache(self._build)
        self._executors: KeyedCache[EnvironmentSpec, Executor] = KeyedCache(self._open)

    def obstacle(self, cell: Cell, case: Case | None) -> Failure | None:
        """Why a cell can't run, where that is known before anything is installed."""
        framework = FRAMEWORKS[cell.framework]
        readable = (*framework.formats, SCRIPT)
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
        self._build_context = replace(self._build_context, pulls_afresh=True)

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

    def executor(self, spec: EnvironmentSpec) -> Executor:
        """For a job on the CPU that is no cell. Raises Unavailable."""
        return self._executors(spec)

    def named(self, executor: Executor) -> str:
        """As the source of a reference."""
        return f"{executor.framework.name} {executor.version}"

    def executor_for(self, cell: Cell) -> Executor:
        return self.executor(cell.environment)

    def timing_executor(self, cell: Cell) -> Executor:
        """On one host for all the cells that may be compared with it."""
        return self.executor_for(cell)

    def rest_after(self, cell: Cell) -> None:
        """End its idle workers, which hold memory."""
        self.rest_environment(cell.environment)

    def rest_environment(self, spec: EnvironmentSpec) -> None:
        if executor := self._executors.peek(spec):
            executor.stop_idle()

    def stop_idle(self) -> None:
        for pool in self._pools:
            pool.stop_idle()

    def stop(self) -> None:
        """End whatever is running, from any thread."""
        self.processes.stop()

    def close(self) -> None:
        self.stop_idle()
        self.stop()
        for environment in self._environments:
            environment.close()

    def _environment(self, spec: EnvironmentSpec) -> Environment:
        if isinstance(spec, NoEnvironment):
            raise Unavailable(spec.reason)
        if isinstance(spec, VirtualEnvSpec):
            return VirtualEnv(spec, self.cache, self._build_context.installer, self._build_context.say)
        if isinstance(spec, InterpreterSpec):
            return Interpreter(spec, self.processes)
        return ContainerEnvironment(spec, self._build_context, self.host)

    def _build(self, spec: EnvironmentSpec) -> Environment:
        self._environments.append(environment := self._environment(spec))
        with self.timing_lock.hold(alone=False):
            environment.prepare()
        return environment

    def _open(self, spec: EnvironmentSpec) -> Executor:
        environment = self._built(spec)
        assert not isinstance(spec, NoEnvironment)
        self._pools.append(pool := WorkerPool(environment.transport, self.scratch, self.processes))
        framework, folder = FRAMEWORKS[spec.framework], self.scratch / uuid.uuid4().hex
        return LocalExecutor(environment, framework, pool, folder, self.timing_lock, self.host)

    def _evaluator_site(self, variables: Mapping[str, str]) -> LocalTransport:
        # The worker starts in another folder, and the host may have found onnx through a relative path.
        search_path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        merged = {**os.environ, "PYTHONPATH": search_path, **variables}
        return LocalTransport(sys.executable, EVALUATOR, merged, self.processes)


def import_ahead(cells: Iterable[Cell], cases: Iterable[CaseSpec]) -> None:
    """These load on first use, and two threads that use one at once can get half of it."""
    has_containers = any(isinstance(cell.environment, ContainerSpec) for cell in cells)
    methods = {each.method for case in cases for each in case.compare.values()}
    names = ["numpy.ma", "numpy.random"] + ["docker"] * has_containers
    for name in names + ["scipy.optimize", "scipy.special"] * bool(methods & {"detections", "keypoints"}):
        importlib.import_module(name)


LabMaker = Callable[[Cache, Path, HostInfo, Progress], Backend]


@contextmanager
def open_lab(cache: Cache, progress: Progress, make: LabMaker = Backend) -> Iterator[Backend]:
    limit = size_limit()
    with cache.scratch() as scratch, closing(make(cache, scratch, describe_host(), progress)) as backend:
        yield backend
    trim(cache, limit, progress.say)
