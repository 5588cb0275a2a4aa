"""A station on this machine, or in a container that it runs."""

from __future__ import annotations

import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.domain.case import CODE_FORMATS
from harness.domain.outcome import Job, Outcome, job_for
from harness.domain.results import EnvironmentInfo, HostInfo
from harness.envs.client import Hello
from harness.envs.environment import Environment
from harness.envs.hardware import gpu_for
from harness.errors import DeviceUnavailable, Unavailable
from harness.frameworks.description import Framework
from harness.hashing import hash_values
from harness.schedule.cards import LACKS_ARCHITECTURE, on_card
from harness.schedule.control import control_case, control_fault
from harness.schedule.pool import WorkerPool
from harness.schedule.quiet import Quiet

# Two cells on one card could run each other out of memory.
ACCELERATOR = threading.Lock()


class LocalStation:
    """For an environment that is prepared. Raises Unavailable if it gets the control model wrong."""

    def __init__(
        self,
        environment: Environment,
        framework: Framework,
        pool: WorkerPool,
        folder: Path,
        quiet: Quiet,
        local: HostInfo,
    ) -> None:
        self.framework = framework
        self._environment = environment
        self._pool = pool
        self._folder = folder
        self._control = control_case(framework.formats, folder / "control")
        self._quiet = quiet
        self._control_on = cache(self._run_control)
        self._converter_fault = cache(self._try_converter)
        with quiet.hold(alone=False):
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
        # Without what differs between two workers that are alike. A wheel's content is in its recipe's name.
        build = self.info.cached_as or (hello.module_file, hello.module_time)
        lasting = self.info.model_dump(exclude={"container"})
        self.fingerprint = hash_values(lasting, build, self.host.model_dump(exclude={"name"}))

    def run(self, job: Job) -> Outcome:
        with self._quiet.hold(alone=False):
            if job.device != "cpu" and (fault := self._device_fault(job.device)):
                raise DeviceUnavailable(fault)
            converts = self.framework.converter and self._adapter_for(job) == self.framework.converter
            if converts and (fault := self._converter_fault()):
                raise Unavailable(fault)
            return self._run_now(job)

    def time(self, job: Job) -> Outcome:
        with self._quiet.hold(alone=True) as was_alone:
            outcome = self._run_now(job)
        return replace(outcome, lap=outcome.lap and replace(outcome.lap, contended=not was_alone))

    def _run_now(self, job: Job) -> Outcome:
        device = self.framework.device(job.device)
        card = gpu_for(device.hardware, self.host, device.card)
        variables = self._environment.selecting(card) if card and device.card is not None else {}
        settings = {**job.settings, "env": {**variables, **job.settings.get("env", {})}}
        placed = replace(job, device=device.target, settings=settings, adapter=self._adapter_for(job))
        with nullcontext() if job.device == "cpu" else ACCELERATOR:
            outcome = self._pool.run(placed, device.fork_safe)
        return on_card(
            self._as_control_ran(outcome, job.device) if placed.adapter == "script" else outcome, card
        )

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

    def _adapter_for(self, job: Job) -> str | None:
        if job.adapter or job.program or job.model.format not in CODE_FORMATS:
            return job.adapter
        return "script" if job.model.format == "script" else self.framework.converter

    def _as_control_ran(self, outcome: Outcome, device: str) -> Outcome:
        """A script can't be asked how it ran. The control model shows what this build does by default."""
        seen, usual = outcome.observation, self._control_on(device).observation
        changes = {} if seen.knows_precision else {"precision": usual.precision}
        placement = {"placement": "none"} if usual.placement == "none" else {}
        return replace(outcome, observation=seen.model_copy(update={**changes, **placement}))

    def _try_converter(self) -> str | None:
        """A converter and a PyTorch of different ages may not work together at all."""
        control = control_case(("module",), self._folder / "module")
        outcome = self._run_now(job_for(control, "cpu", self.framework.plainest, "once"))
        fault = control_fault(outcome, control, self.framework)
        if fault is None or (outcome.failure is not None and outcome.failure.lack == "format"):
            return None
        torch = self.info.packages.get("torch", "of any version")
        return (
            f"{self._environment.label} can't convert even its control module with PyTorch {torch}: {fault}"
        )

    def _run_control(self, device: str) -> Outcome:
        return self._run_now(job_for(self._control, device, {}, "once"))

    def _device_fault(self, device: str) -> str | None:
        """Only a failure to run counts. Wrong values on a device are what the user came to find."""
        failure = self._control_on(device).failure
        if failure is None or failure.kind == "unavailable":
            return failure.message if failure else None
        if LACKS_ARCHITECTURE.search(failure.message):
            return f"{self._environment.label} has no kernels for this card's architecture: {failure.message}"
        return f"{self._environment.label} can't run even its control model on {device}: {failure.message}"
