"""Starts workers, hands them jobs, and replaces a worker that dies or goes silent."""

from __future__ import annotations

import json
import select
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.domain.case import special_types
from harness.domain.job import Job, Outcome
from harness.domain.results import Failure
from harness.envs.machine_faults import cause_of_error
from harness.envs.processes import Processes
from harness.envs.transport import Channel, Transport, WorkerInfo
from harness.errors import MachineFault, Unavailable
from harness.execution.outcomes import Ending, import_failure, lost_outcome, read_log, read_outcome
from harness.log import LOG
from harness.worker import protocol
from harness.worker.protocol import SECOND_INPUT_STAGES

IMPORT_TIMEOUT_S = 180.0
SILENCE_S = 9 * protocol.HEARTBEAT_S
"""A worker that says nothing for this long during a job is replaced, and the job runs again."""
POLL_S = 0.25
PAUSE_S = 2.0
"""A failure or a timing is not trusted if its job was frozen for longer than this."""
KEPT_BYTES = 256


class Worker:
    """The host's handle on one worker process, which forks for each job. It is restarted if it dies."""

    def __init__(
        self, transport: Transport, scratch: Path, processes: Processes, fork_safe: bool = True
    ) -> None:
        self._transport = transport
        self._scratch = scratch
        self._processes = processes
        self._fork_safe = fork_safe
        self._channel: Channel | None = None
        self._import_log = ""
        self._has_hung = False
        self.info = self._start()

    def run(self, job: Job) -> Outcome:
        """Run one job and return its outcome. A crash or a timeout is an outcome too.

        If the machine may have disturbed the job, it runs once more, and the second outcome stands.
        """
        outcome, was_paused = self._run_once(job)
        # A hang for lack of threads would only use up a second timeout.
        if was_paused or (outcome.is_machine_fault and not self._has_hung):
            LOG.info(
                "running a job again: %s", outcome.failure.message if outcome.failure else "it was paused"
            )
            outcome.discard()
            outcome, _ = self._run_once(job)
        return outcome

    def close(self) -> None:
        """End the worker's process."""
        if self._channel is not None:
            self._channel.close()
            self._channel = None

    def _run_once(self, job: Job) -> tuple[Outcome, bool]:
        """Return a job's outcome, and whether a pause may have caused its failure or spoilt its timings."""
        # An idle worker says nothing, so a channel that can be read has closed.
        if self._channel is None or select.select([self._channel], [], [], 0)[0]:
            self.close()
            self._start()
        assert self._channel is not None
        with _writing_scratch():
            folder = self._new_folder()
            protocol.write_json(str(folder), protocol.JOB, _as_json(job, self._transport))
        self._channel.send(json.dumps(self._transport.send_folder(folder)).encode() + b"\n")
        lost = self._await_ready(SILENCE_S)
        self._has_hung = False
        with _writing_scratch():
            self._transport.fetch_folder(folder)
        if lost is not None:
            return self._naming_limit(lost_outcome(folder, lost, self._import_log)), False
        ending = protocol.read_json(str(folder), protocol.EXIT)
        self._has_hung = "timed_out" in ending
        outcome = self._naming_limit(read_outcome(folder, ending, job, self._import_log))
        is_sensitive = outcome.failure is not None or job.purpose == "time"
        return outcome, is_sensitive and ending.get("frozen_s", 0) > PAUSE_S

    def _naming_limit(self, outcome: Outcome) -> Outcome:
        """Return the outcome, as `unavailable` if a limit that the matrix set caused its failure."""
        if outcome.failure is None or not (cause := self._transport.limit_reached(outcome.failure)):
            return outcome
        failure = Failure(kind="unavailable", stage=outcome.failure.stage, message=cause)
        return replace(outcome, failure=failure, is_machine_fault=True)

    def _new_folder(self) -> Path:
        folder = self._scratch / uuid.uuid4().hex
        folder.mkdir()
        return folder

    def _start(self) -> WorkerInfo:
        try:
            return self._start_once()
        except MachineFault as error:
            LOG.info("starting a worker again: %s", error.cause)
            return self._start_once()

    def _start_once(self) -> WorkerInfo:
        with _writing_scratch():
            folder = self._new_folder()
        started = time.monotonic()
        self._channel = self._transport.start_worker(folder, [] if self._fork_safe else ["--spawn"])
        lost = self._await_ready(IMPORT_TIMEOUT_S)
        with _writing_scratch():
            self._transport.fetch_folder(folder)
        self._import_log = read_log(folder)
        info = lost or protocol.read_json(str(folder), protocol.WORKER_INFO)
        if lost is not None or "error" in info:
            self.close()
            error = import_failure(folder, info, self._import_log)
            limit = self._transport.limit_reached(
                Failure(kind="unavailable", stage="import", message=error.cause)
            )
            raise MachineFault(limit, error.log) if limit else error
        elapsed = time.monotonic() - started
        LOG.info("started a worker that imported %s in %.2f s", info["module_file"], elapsed)
        return WorkerInfo(**info)

    def _await_ready(self, silence_s: float) -> Ending | None:
        """Wait until the worker is ready and return None. If it dies or goes silent, return how it ended."""
        channel = self._channel
        assert channel is not None
        received, clock = b"", protocol.AwakeClock(POLL_S)
        while protocol.READY not in received and clock.awake_s < silence_s:
            if not select.select([channel], [], [], POLL_S)[0]:
                clock.tick()
            elif chunk := channel.receive():
                received, clock = received[-KEPT_BYTES:] + chunk, protocol.AwakeClock(POLL_S)
            else:
                break
        self._processes.check()
        if protocol.READY in received:
            return None
        try:
            if protocol.CANNOT_WRITE in received:
                reason = received.partition(protocol.CANNOT_WRITE)[2]
                return {"cannot_write": reason.decode(errors="replace").strip()}
            if clock.awake_s >= silence_s:
                return {"silent_s": silence_s}
            status = channel.exit_status()
        finally:
            self.close()
        # The worker, like a shell, exits with 128 plus the number of a signal that it caught.
        return {"code": status} if 0 <= status <= 128 else {"signal": abs(status) % 128}


@contextmanager
def _writing_scratch() -> Iterator[None]:
    """Raise MachineFault if the block can't write, so that a full cache costs cells and not the run."""
    try:
        yield
    except OSError as error:
        if cause := cause_of_error(error):
            raise MachineFault(cause) from None
        raise


def _as_json(job: Job, transport: Transport) -> dict[str, Any]:
    """Return the job as the worker reads it, after placing its files where the worker can reach them."""
    model, *beside = transport.place([job.model.path, *job.model.weights, *job.files])
    return {
        "model": model,
        "weights": beside[: len(job.model.weights)],
        "format": job.model.format.name,
        "outputs": job.model.declared_outputs or job.model.output_names,
        "input_types": special_types(job.model.inputs),
        "output_types": special_types(job.model.outputs),
        "function": job.model.function,
        "inputs_have_order": job.model.inputs_have_order,
        "adapter": job.adapter and transport.place_adapter(job.adapter),
        "inputs": {name: transport.place([path])[0] for name, path in job.inputs.items()},
        "second_inputs": {
            name: transport.place([path])[0] for name, path in (job.second_inputs or {}).items()
        },
        "device": job.device,
        "settings": {key: value for key, value in job.settings.items() if key != "env"},
        "purpose": job.purpose,
        "timeout_s": job.timeout_s,
        "skip_dropped_inputs": job.skip_dropped_inputs,
        "program": job.program,
        "sampling_s": job.sampling_s,
        "more_checks": job.more_checks,
    }


class WorkerPool:
    """The workers of one environment. An idle worker is reused for a job with the same variables."""

    def __init__(
        self, transport: Callable[[Mapping[str, str]], Transport], scratch: Path, processes: Processes
    ) -> None:
        self._transport = transport
        self._scratch = scratch
        self._processes = processes
        self._guard = threading.Lock()
        self._idle: dict[object, list[Worker]] = {}
        self._default_info: WorkerInfo | None = None
        self._generation = 0

    def info(self) -> WorkerInfo:
        """Return what a worker with no extra variables reports, starting one if necessary."""
        with self._worker({}, fork_safe=True) as worker:
            self._default_info = worker.info
            return worker.info

    def run(self, job: Job, fork_safe: bool = True) -> Outcome:
        """Run a job on an idle worker or a new one."""
        # A variable set after the import can be ignored silently, so each set gets its own worker.
        with self._worker(job.settings.get("env", {}), fork_safe) as worker:
            outcome = worker.run(job)
            if outcome.failure is not None and outcome.failure.stage in SECOND_INPUT_STAGES:
                # The second input is generated and may be invalid, so no release is blamed for it.
                outcome.discard()
                outcome = worker.run(replace(job, second_inputs=None))
            return outcome

    def stop_idle(self) -> None:
        """End the idle workers. The pool starts others when it is next used."""
        with self._guard:
            idle, self._idle = self._idle, {}
        for workers in idle.values():
            for worker in workers:
                worker.close()

    def retire(self) -> None:
        """End the idle workers, and each busy one after its job, because the environment was rebuilt."""
        self._generation += 1
        self.stop_idle()

    def _check_same_build(self, info: WorkerInfo, variables: Mapping[str, str]) -> None:
        """Raise Unavailable if a config's variables make the worker import another copy of the framework."""
        if (
            variables
            and self._default_info is not None
            and info.module_file != self._default_info.module_file
        ):
            other = f"{info.module_file} ({info.build})"
            raise Unavailable(f"this `env` makes the worker import {other} in place of the release")

    @contextmanager
    def _worker(self, variables: Mapping[str, str], fork_safe: bool) -> Iterator[Worker]:
        key, generation = (frozenset(variables.items()), fork_safe), self._generation
        with self._guard:
            worker = self._idle[key].pop() if self._idle.get(key) else None
        if worker is None:
            # Idle workers would use up a container's memory limit, and the next cell would be blamed.
            self.stop_idle()
            worker = Worker(self._transport(variables), self._scratch, self._processes, fork_safe)
        try:
            self._check_same_build(worker.info, variables)
            yield worker
        finally:
            if generation != self._generation:
                worker.close()
            with self._guard:
                self._idle.setdefault(key, []).append(worker)
