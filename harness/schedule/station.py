"""An environment that has been made ready and proved."""

from __future__ import annotations

import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import cache

from harness.domain.case import Case
from harness.domain.outcome import Job, Outcome, job_for
from harness.domain.results import EnvironmentInfo, HostInfo
from harness.envs.client import Hello
from harness.envs.environment import Environment
from harness.envs.hardware import gpu_for
from harness.errors import Unavailable
from harness.frameworks.description import Framework
from harness.hashing import hash_values
from harness.schedule.cards import LACKS_ARCHITECTURE, on_card
from harness.schedule.control import control_fault
from harness.schedule.pool import WorkerPool
from harness.schedule.quiet import Quiet

# Two cells on one card could run each other out of memory.
ACCELERATOR = threading.Lock()


class Station:
    """Raises Unavailable if the environment can't be made, or gets the control model wrong."""

    def __init__(
        self,
        environment: Environment,
        framework: Framework,
        pool: WorkerPool,
        control: Case,
        quiet: Quiet,
        local: HostInfo,
    ) -> None:
        self.framework = framework
        self._environment = environment
        self._pool = pool
        self._control = control
        self._quiet = quiet
        self._device_fault = cache(self._try_device)
        with quiet.hold(alone=False):
            environment.prepare()
            self.host = environment.machine(local)
            try:
                hello = self._prove()
            except Unavailable:
                if not environment.rebuild():
                    raise
                hello = self._prove()
        self.package, self.version = environment.release_in(hello)
        self.info = EnvironmentInfo(
            kind=environment.kind,
            python=hello.python,
            packages=hello.packages,
            framework_build=hello.build,
            **environment.provenance(),
        )
        lasting = self.info.model_dump(exclude={"container"})
        self.fingerprint = hash_values(lasting, hello.module_file, hello.module_time, self.host.model_dump())

    def run(self, job: Job) -> Outcome:
        if job.device != "cpu" and (fault := self._device_fault(job.device)):
            raise Unavailable(fault)
        with self._quiet.hold(alone=False):
            return self.run_now(job)

    def run_now(self, job: Job) -> Outcome:
        """For a caller that holds the machine already."""
        device = self.framework.device(job.device)
        card = gpu_for(device.hardware, self.host, device.card)
        variables = self._environment.selecting(card) if card and device.card is not None else {}
        settings = {**job.settings, "env": {**variables, **job.settings.get("env", {})}}
        with nullcontext() if job.device == "cpu" else ACCELERATOR:
            outcome = self._pool.run(replace(job, device=device.target, settings=settings), device.fork_safe)
        return on_card(outcome, card)

    def rest(self) -> None:
        self._pool.rest()

    def _prove(self) -> Hello:
        try:
            hello = self._pool.hello()
            outcome = self._pool.run(job_for(self._control, "cpu", self.framework.plainest, "once"))
            if fault := control_fault(outcome, self._control, self.framework):
                raise Unavailable(f"its control model gave {fault}", outcome.log)
        except Unavailable as error:
            self._pool.rest()
            cause = f"the environment of {self._environment.label} is broken: {error.cause}"
            raise Unavailable(cause, error.log) from None
        return hello

    def _try_device(self, device: str) -> str | None:
        """Only a failure to run counts. Wrong values on a device are what the user came to find."""
        with self._quiet.hold(alone=False):
            failure = self.run_now(job_for(self._control, device, {}, "once")).failure
        if failure is None or failure.kind == "unavailable":
            return failure.message if failure else None
        if LACKS_ARCHITECTURE.search(failure.message):
            return f"{self._environment.label} has no kernels for this card's architecture: {failure.message}"
        return f"{self._environment.label} can't run even its control model on {device}: {failure.message}"
