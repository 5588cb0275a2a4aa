"""The backend that runs every cell on this machine, or in a container that this machine starts."""

from __future__ import annotations

import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.domain.plan import (
    Cell,
    ContainerSpec,
    EnvironmentSpec,
    InterpreterSpec,
    NoEnvironment,
    VirtualEnvSpec,
)
from harness.domain.progress import Progress
from harness.domain.results import HostInfo
from harness.envs.base import Environment
from harness.envs.cache import Cache
from harness.envs.docker.container import ContainerContext
from harness.envs.docker.engine import is_remote
from harness.envs.docker.environment import ContainerEnvironment
from harness.envs.docker.images import BuildContext
from harness.envs.hardware import absence
from harness.envs.installer import Installer
from harness.envs.interpreter import Interpreter
from harness.envs.virtualenv import VirtualEnv
from harness.errors import Unavailable
from harness.execution.base import Backend, Executor
from harness.execution.keyed_cache import KeyedCache
from harness.execution.local_executor import LocalExecutor
from harness.execution.workers import WorkerPool
from harness.frameworks import FRAMEWORKS
from harness.log import log_duration


class LocalBackend(Backend):
    """Builds each environment once, and keeps its executor for as long as the backend is open."""

    def __init__(self, cache: Cache, scratch: Path, host: HostInfo, progress: Progress) -> None:
        super().__init__(cache, scratch, host, progress)
        self._installer = Installer(cache.downloads, scratch, self.processes)
        containers = ContainerContext(self.engine, self.processes, scratch)
        self._build_context = BuildContext(containers, cache, self._installer, progress.say)
        self._pools: list[WorkerPool] = []
        self._environments: list[Environment] = []
        self._built: KeyedCache[EnvironmentSpec, Environment] = KeyedCache(self._build)
        self._executors: KeyedCache[EnvironmentSpec, Executor] = KeyedCache(self._open)

    @property
    def capacity(self) -> int:
        return self.host.cores

    def device_absence(self, cell: Cell) -> str | None:
        # The devices of a remote engine's machine are found by trying them in a container.
        if isinstance(cell.environment, ContainerSpec) and is_remote():
            return None
        device = FRAMEWORKS[cell.framework].device(cell.device)
        return absence(device.hardware, self.host, device.card)

    def refresh_images(self) -> None:
        self._build_context = replace(self._build_context, pulls_afresh=True)

    def build(self, cell: Cell) -> None:
        self.build_environment(cell.environment)

    def build_environment(self, spec: EnvironmentSpec) -> None:
        """Build an environment early. A failure is reported later, when its executor is asked for."""
        with suppress(Unavailable):
            self._built(spec)

    def executor(self, spec: EnvironmentSpec) -> Executor:
        return self._executors(spec)

    def executor_for(self, cell: Cell) -> Executor:
        return self._executors(cell.environment)

    def stop_idle_for(self, cell: Cell) -> None:
        self.stop_idle_in(cell.environment)

    def stop_idle_in(self, spec: EnvironmentSpec) -> None:
        """End the idle workers of one environment."""
        if executor := self._executors.peek(spec):
            executor.stop_idle()

    def stop_idle(self) -> None:
        super().stop_idle()
        for pool in self._pools:
            pool.stop_idle()

    def close(self) -> None:
        super().close()
        for environment in self._environments:
            environment.close()

    def _environment(self, spec: EnvironmentSpec) -> Environment:
        if isinstance(spec, NoEnvironment):
            raise Unavailable(spec.reason)
        if isinstance(spec, VirtualEnvSpec):
            return VirtualEnv(spec, self.cache, self._installer, self.progress.say)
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
        with log_duration("imported and smoke-tested %s", environment.label):
            return LocalExecutor(environment, framework, pool, folder, self.timing_lock, self.host)
