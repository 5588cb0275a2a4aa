"""The two interfaces between the engine and the machines: a Backend hands out Executors, which run jobs."""

from __future__ import annotations

import abc
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from harness.domain.case import Case
from harness.domain.format_matching import model_for
from harness.domain.job import Job, Outcome
from harness.domain.plan import Cell, EnvironmentSpec, NoEnvironment, Plan
from harness.domain.progress import Progress
from harness.domain.results import EnvironmentInfo, Failure, HostInfo
from harness.envs.cache import Cache
from harness.envs.docker.engine import Engine
from harness.envs.eviction import size_limit, trim
from harness.envs.hardware import describe_host
from harness.envs.local_transport import LocalTransport
from harness.envs.processes import Processes
from harness.execution.timing_lock import TimingLock
from harness.execution.workers import WorkerPool
from harness.frameworks import FRAMEWORKS
from harness.frameworks.base import Framework
from harness.worker.protocol import EVALUATOR


class Executor(Protocol):
    """An environment that has been built and has passed its smoke test, on this machine or another."""

    framework: Framework
    package: str
    version: str
    info: EnvironmentInfo
    host: HostInfo
    fingerprint: str
    """A hash of everything about the environment and its machine that can change a result."""

    def run(self, job: Job) -> Outcome:
        """Run a job in a fresh process. Raise Unavailable if the machine or the device prevents it."""

    def time(self, job: Job) -> Outcome:
        """Run a job while nothing else of ours runs on the machine."""

    def stop_idle(self) -> None:
        """End the idle workers, so that the next job imports the framework afresh."""


class Backend(abc.ABC):
    """Decides which machine runs a cell, builds its environment there, and hands out its executor.

    This base class holds what always stays on this machine: the cache, the scratch folder and ONNX's
    reference evaluator.
    """

    def __init__(self, cache: Cache, scratch: Path, host: HostInfo, progress: Progress) -> None:
        self.cache = cache
        self.scratch = scratch
        self.host = host
        self.progress = progress
        self.machines: dict[str, HostInfo] = {}
        """The other machines that cells can run on, by their keys."""
        self.may_change_machines = True
        """Whether a series may go on with other hardware once its own is lost."""
        self.processes = Processes()
        self.timing_lock = TimingLock(cache.locks, self.processes.check)
        self.evaluator = WorkerPool(self._evaluator_transport, scratch, self.processes)
        self.engine = Engine(cache)

    @property
    @abc.abstractmethod
    def capacity(self) -> int:
        """The number of cells that can usefully run at once."""

    @abc.abstractmethod
    def device_absence(self, cell: Cell) -> str | None:
        """Say why no machine has the cell's device, or return None if one may have it."""

    @abc.abstractmethod
    def build(self, cell: Cell) -> None:
        """Build the cell's environment early. A failure is reported later, when the cell runs."""

    @abc.abstractmethod
    def executor(self, spec: EnvironmentSpec) -> Executor:
        """Return an executor for a CPU job that is not a cell, such as a vote. Raise Unavailable."""

    @abc.abstractmethod
    def executor_for(self, cell: Cell) -> Executor:
        """Return the executor that runs a cell. Raise Unavailable if its environment does not work."""

    @abc.abstractmethod
    def stop_idle_for(self, cell: Cell) -> None:
        """End the idle workers of the cell's environment, which hold memory."""

    @abc.abstractmethod
    def refresh_images(self) -> None:
        """From here on, look each image tag up in its registry again."""

    def timing_executor(self, cell: Cell) -> Executor:
        """Return the executor that times a cell. Cells that may be compared get the same host."""
        return self.executor_for(cell)

    def assign_all(self, plan: Plan) -> Plan:
        """Return the plan with each cell assigned to a kind of machine, where there is a choice."""
        return plan

    def assign(self, cell: Cell) -> Cell:
        """Return a cell that was not planned, assigned to a kind of machine where there is a choice."""
        return cell

    def host_of(self, cell: Cell) -> HostInfo:
        """Describe the machine that the cell is assigned to."""
        return self.machines.get(cell.machine or "", self.host)

    def describe(self, executor: Executor) -> str:
        """Name an executor's release, for the description of a reference."""
        return f"{executor.framework.name} {executor.version}"

    def obstacle(self, cell: Cell, case: Case | None) -> Failure | None:
        """Say why a cell can't run, where that is known before anything is installed."""
        framework = FRAMEWORKS[cell.framework]
        if case is not None:
            model_format = model_for(case, framework.formats, cell.settings).format
            if model_format not in framework.formats and model_format.adapter is None:
                message = f"{framework.name} does not read {case.model.path.suffix} models"
                return Failure(kind="unsupported", stage="load", message=message, lack="format")
            if case.obstacle is not None:
                return Failure(kind="unsupported", stage="inputs", message=case.obstacle)
        if reason := self.device_absence(cell):
            return Failure(kind="unavailable", stage="device", message=reason)
        if isinstance(cell.environment, NoEnvironment):
            return Failure(kind="unavailable", stage="environment", message=cell.environment.reason)
        return None

    def stop_idle(self) -> None:
        """End every idle worker."""
        self.evaluator.stop_idle()

    def stop(self) -> None:
        """End whatever is running. This may be called from any thread."""
        self.processes.stop()

    def close(self) -> None:
        """End every process, and remove every container."""
        self.stop_idle()
        self.stop()

    def _evaluator_transport(self, variables: Mapping[str, str]) -> LocalTransport:
        # The worker starts in another folder, and the host may have found onnx through a relative path.
        search_path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        merged = {**os.environ, "PYTHONPATH": search_path, **variables}
        return LocalTransport(sys.executable, EVALUATOR, merged, self.processes)


BackendType = TypeVar("BackendType", bound=Backend)


@contextmanager
def open_backend(
    make: Callable[[Cache, Path, HostInfo, Progress], BackendType], cache: Cache, progress: Progress
) -> Iterator[BackendType]:
    """Open a backend with a scratch folder of its own. Afterwards, trim the cache to its size limit."""
    limit = size_limit()
    with cache.scratch() as scratch, closing(make(cache, scratch, describe_host(), progress)) as backend:
        yield backend
    trim(cache, limit, progress.say)
