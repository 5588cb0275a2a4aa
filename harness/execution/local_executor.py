"""The executor for an environment on this machine, or in a container that this machine starts."""

from __future__ import annotations

import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.domain.job import Job, Outcome, job_for
from harness.domain.results import EnvironmentInfo, HostInfo
from harness.envs.base import Environment
from harness.envs.hardware import gpu_for
from harness.envs.transport import WorkerInfo
from harness.errors import DeviceUnavailable, InternalFault, MachineFault, Unavailable
from harness.execution.cuda import LACKS_ARCHITECTURE, with_card_precision
from harness.execution.smoke_test import smoke_case, smoke_test_fault
from harness.execution.timing_lock import TimingLock
from harness.execution.workers import WorkerPool
from harness.files import hash_values
from harness.frameworks.base import Framework
from harness.frameworks.smoke_models import TORCH_SMOKE_MODEL

# Two cells on one card could run each other out of memory.
ACCELERATOR = threading.Lock()


class LocalExecutor:
    """Runs jobs in a built environment. The constructor raises Unavailable if the smoke test fails."""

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
        self._smoke_case = smoke_case(framework.smoke_model, folder / "smoke")
        self._timing_lock = timing_lock
        self._repairing = threading.Lock()
        self._repairs = 0
        self._smoke_outcome_on = cache(self._run_smoke_model)
        self._converter_fault = cache(self._try_converter)
        with timing_lock.hold(alone=False):
            self.host = environment.machine(local)
            try:
                worker = self._smoke_test()
            except MachineFault:
                raise
            except Unavailable:
                if not (environment.repair() or environment.rebuild()):
                    raise
                worker = self._smoke_test()
        self.package, self.version = environment.release_in(worker)
        self.info = EnvironmentInfo(
            kind=environment.kind,
            python=worker.python,
            packages=worker.packages,
            framework_build=worker.build,
            **environment.provenance(),
        )
        # The name of a cached environment already hashes its wheel. Other builds are known by their files.
        build = self.info.cached_as or (worker.module_file, worker.module_time)
        # A container's id and a host's name differ between two workers that give the same results.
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

    def stop_idle(self) -> None:
        self._pool.stop_idle()

    def _run_now(self, job: Job) -> Outcome:
        device = self.framework.device(job.device)
        card = gpu_for(device.hardware, self.host, device.card)
        variables = self._environment.selecting(card) if card and device.card is not None else {}
        settings = {**job.settings, "env": {**variables, **job.settings.get("env", {})}}
        sent = replace(job, device=device.target, settings=settings, adapter=self._adapter_for(job))
        with nullcontext() if job.device == "cpu" else ACCELERATOR:
            outcome = self._run_on_sound_files(sent, device.fork_safe)
        if sent.adapter is not None and sent.adapter == job.model.format.adapter:
            outcome = self._with_build_defaults(outcome, job.device)
        return with_card_precision(outcome, card)

    def _run_on_sound_files(self, job: Job, fork_safe: bool) -> Outcome:
        """Run a job. If it fails in an environment that turns out to be damaged, run it again once mended."""
        repairs = self._repairs
        try:
            outcome = self._pool.run(job, fork_safe)
        except Unavailable:
            if not self._was_repaired_since(repairs):
                raise
        else:
            if outcome.failure is None or not self._was_repaired_since(repairs):
                return outcome
            outcome.discard()
        return self._pool.run(job, fork_safe)

    def _was_repaired_since(self, repairs: int) -> bool:
        with self._repairing:
            if self._environment.repair():
                self._pool.retire()
                self._repairs += 1
            return self._repairs != repairs

    def _smoke_test(self) -> WorkerInfo:
        try:
            worker = self._pool.info()
            job = job_for(self._smoke_case, "cpu", self.framework.reference_settings, "once")
            outcome = self._pool.run(job)
            if outcome.failure is not None and outcome.is_machine_fault:
                raise MachineFault(outcome.failure.message, outcome.log)
            if outcome.failure is not None and outcome.failure.is_internal:
                raise InternalFault(outcome.failure.message, outcome.log)
            if fault := smoke_test_fault(outcome, self._smoke_case, self.framework):
                raise Unavailable(f"its smoke test gave {fault}", outcome.log)
        except Unavailable as error:
            self._pool.stop_idle()
            raise type(error)(self._why_unusable(error), error.log) from None
        return worker

    def _why_unusable(self, error: Unavailable) -> str:
        label, added = self._environment.label, self._environment.requirements
        if isinstance(error, MachineFault | InternalFault):
            return f"{label} could not be started: {error.cause}"
        suspects = f" with the requirements {', '.join(added)}" if added else ""
        return f"the environment of {label} is broken{suspects}: {error.cause}"

    def _adapter_for(self, job: Job) -> str | None:
        """Return the adapter that the job needs in place of the framework's own, if any."""
        if job.adapter or job.program:
            return job.adapter
        return self.framework.converter if job.model.format.is_pytorch else job.model.format.adapter

    def _with_build_defaults(self, outcome: Outcome, device: str) -> Outcome:
        """Fill in how a script ran from how the smoke model ran, because a script can't be asked."""
        seen, usual = outcome.observation, self._smoke_outcome_on(device).observation
        changes = {} if seen.knows_precision else {"precision": usual.precision}
        placement = {"placement": "none"} if usual.placement == "none" else {}
        return replace(outcome, observation=seen.model_copy(update={**changes, **placement}))

    def _try_converter(self) -> str | None:
        """Say why no module can be converted, as happens when the converter and PyTorch differ in age."""
        case = smoke_case(TORCH_SMOKE_MODEL, self._folder / "module")
        outcome = self._run_now(job_for(case, "cpu", self.framework.reference_settings, "once"))
        fault = smoke_test_fault(outcome, case, self.framework)
        if fault is None or (outcome.failure is not None and outcome.failure.lack == "format"):
            return None
        torch = self.info.packages.get("torch", "of any version")
        return f"{self._environment.label} can't convert even its smoke model with PyTorch {torch}: {fault}"

    def _run_smoke_model(self, device: str) -> Outcome:
        return self._run_now(job_for(self._smoke_case, device, {}, "once"))

    def _device_fault(self, device: str) -> str | None:
        """Say why the smoke model can't run on a device. Wrong values there are findings, not faults."""
        failure = self._smoke_outcome_on(device).failure
        if failure is None or failure.kind == "unavailable":
            return failure.message if failure else None
        if LACKS_ARCHITECTURE.search(failure.message):
            return f"{self._environment.label} has no kernels for this card's architecture: {failure.message}"
        return f"{self._environment.label} can't run even its smoke model on {device}: {failure.message}"
