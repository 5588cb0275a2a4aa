"""A station on this machine, or in a container that it runs."""

from __future__ import annotations

import re
import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.domain.job import Job, Outcome, job_for
from harness.domain.model_formats import SCRIPT
from harness.domain.results import EnvironmentInfo, Gpu, HostInfo
from harness.envs.base import Environment
from harness.envs.hardware import gpu_for
from harness.envs.transport import WorkerInfo
from harness.errors import DeviceUnavailable, Unavailable
from harness.execution.smoke_test import smoke_case, smoke_test_fault
from harness.execution.timing_lock import TimingLock
from harness.execution.workers import WorkerPool
from harness.files import hash_values
from harness.frameworks.base import Framework
from harness.frameworks.smoke_models import TORCH_SMOKE_MODEL

# Two cells on one card could run each other out of memory.
ACCELERATOR = threading.Lock()


class LocalExecutor:
    """For an environment that is prepared. Raises Unavailable if it gets the control model wrong."""

    def __init__(
        self,
        environment: Environment,
        framework: Framework,
        pool: WorkerPool,
        folder: Path,
        timing_lock: TimingLock,
        local: HostInfo,
    ) -> None:
        self.framework = framework
        self._environment = environment
        self._pool = pool
        self._folder = folder
        self._control = smoke_case(framework.smoke_model, folder / "control")
        self._timing_lock = timing_lock
        self._control_on = cache(self._run_control)
        self._converter_fault = cache(self._try_converter)
        with timing_lock.hold(alone=False):
            self.host = environment.machine(local)
            try:
                info = self._prove()
            except Unavailable:
                if not environment.rebuild():
                    raise
                info = self._prove()
        self.package, self.version = environment.release_in(info)
        self.info = EnvironmentInfo(
            kind=environment.kind,
            python=info.python,
            packages=info.packages,
            framework_build=info.build,
            **environment.provenance(),
        )
        # Without what differs between two workers that are alike. A wheel's content is in its recipe's name.
        build = self.info.cached_as or (info.module_file, info.module_time)
        lasting = self.info.model_dump(exclude={"container"})
        self.fingerprint = hash_values(lasting, build, self.host.model_dump(exclude={"name"}))

    def run(self, job: Job) -> Outcome:
        with self._timing_lock.hold(alone=False):
            if job.device != "cpu" and (fault := self._device_fault(job.device)):
                raise DeviceUnavailable(fault)
            converts = self.framework.converter and self._adapter_for(job) == self.framework.converter
            if converts and (fault := self._converter_fault()):
                raise Unavailable(fault)
            return self._run_now(job)

    def time(self, job: Job) -> Outcome:
        with self._timing_lock.hold(alone=True) as was_alone:
            outcome = self._run_now(job)
        return replace(outcome, round=outcome.round and replace(outcome.round, contended=not was_alone))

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

    def stop_idle(self) -> None:
        self._pool.stop_idle()

    def _prove(self) -> WorkerInfo:
        try:
            info = self._pool.info()
            outcome = self._pool.run(job_for(self._control, "cpu", self.framework.reference_settings, "once"))
            if fault := smoke_test_fault(outcome, self._control, self.framework):
                raise Unavailable(f"its control model gave {fault}", outcome.log)
        except Unavailable as error:
            self._pool.stop_idle()
            cause = f"the environment of {self._environment.label} is broken: {error.cause}"
            raise Unavailable(cause, error.log) from None
        return info

    def _adapter_for(self, job: Job) -> str | None:
        if job.adapter or job.program or job.model.format.has_signature:
            return job.adapter
        return "script" if job.model.format == SCRIPT else self.framework.converter

    def _as_control_ran(self, outcome: Outcome, device: str) -> Outcome:
        """A script can't be asked how it ran. The control model shows what this build does by default."""
        seen, usual = outcome.observation, self._control_on(device).observation
        changes = {} if seen.knows_precision else {"precision": usual.precision}
        placement = {"placement": "none"} if usual.placement == "none" else {}
        return replace(outcome, observation=seen.model_copy(update={**changes, **placement}))

    def _try_converter(self) -> str | None:
        """A converter and a PyTorch of different ages may not work together at all."""
        control = smoke_case(TORCH_SMOKE_MODEL, self._folder / "module")
        outcome = self._run_now(job_for(control, "cpu", self.framework.reference_settings, "once"))
        fault = smoke_test_fault(outcome, control, self.framework)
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


FIRST_WITH_TF32 = 8
LACKS_ARCHITECTURE = re.compile(
    r"not compatible with Paddle installation with arch|no kernel image is available|NoKernelImageForDevice"
    r"|CUDNN_STATUS_ARCH_MISMATCH|CUBLAS_STATUS_ARCH_MISMATCH|was not built to work with the selected device"
)


def on_card(outcome: Outcome, card: Gpu | None) -> Outcome:
    """A framework reports that TF32 is allowed. Only newer cards have it."""
    major = (card.compute_capability or "").partition(".")[0] if card else ""
    if outcome.observation.precision == "tf32" and major.isdecimal() and int(major) < FIRST_WITH_TF32:
        return replace(outcome, observation=outcome.observation.model_copy(update={"precision": "f32"}))
    return outcome


def card_warnings(outcome: Outcome, card: Gpu | None) -> list[str]:
    """Paddle only logs this, and then gives wrong values."""
    if not LACKS_ARCHITECTURE.search(outcome.log):
        return []
    which = f"{card.name} (compute capability {card.compute_capability})" if card else "this card"
    return [f"this build has no kernels for the architecture of {which}; use one built for it"]
