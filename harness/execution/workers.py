"""Starts workers, hands them jobs, and reads back what happened."""

from __future__ import annotations

import json
import os
import select
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.domain.job import Job, Outcome, Outputs, Round, Variant
from harness.domain.results import Failure, Observation
from harness.envs.processes import Processes
from harness.envs.transport import Channel, Transport, WorkerInfo
from harness.errors import Unavailable
from harness.log import LOG
from harness.worker import protocol
from harness.worker.protocol import SECOND_INPUT_STAGES

IMPORT_TIMEOUT_S = 180.0
SILENCE_S = 9 * protocol.HEARTBEAT_S
LOG_LIMIT = 256 * 1024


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
        self.info = self._start()

    def run(self, job: Job) -> Outcome:
        """Run one job and return its outcome. A crash or a timeout is an outcome too."""
        # An idle worker says nothing, so a channel that can be read has closed.
        if self._channel is None or select.select([self._channel], [], [], 0)[0]:
            self.close()
            self._start()
        assert self._channel is not None
        folder = self._new_folder()
        protocol.write_json(str(folder), protocol.JOB, _as_json(job, self._transport))
        self._channel.send(json.dumps(self._transport.send_folder(folder)).encode() + b"\n")
        ending = self._await_ready(SILENCE_S)
        self._transport.fetch_folder(folder)
        ending = ending or protocol.read_json(str(folder), protocol.EXIT)
        return _read_outcome(folder, ending, job, self._import_log)

    def close(self) -> None:
        """End the worker's process."""
        if self._channel is not None:
            self._channel.close()
            self._channel = None

    def _new_folder(self) -> Path:
        folder = self._scratch / uuid.uuid4().hex
        folder.mkdir()
        return folder

    def _start(self) -> WorkerInfo:
        folder = self._new_folder()
        started = time.monotonic()
        self._channel = self._transport.start_worker(folder, [] if self._fork_safe else ["--spawn"])
        ending = self._await_ready(IMPORT_TIMEOUT_S)
        self._transport.fetch_folder(folder)
        self._import_log = _read_log(folder)
        if ending is None:
            info = protocol.read_json(str(folder), protocol.WORKER_INFO)
            if "error" not in info:
                elapsed = time.monotonic() - started
                LOG.info("started a worker that imported %s in %.2f s", info["module_file"], elapsed)
                return WorkerInfo(**info)
            self.close()
        cause = info["error"] if ending is None else _describe(ending, "import", IMPORT_TIMEOUT_S).message
        raise Unavailable(f"the framework can't be imported: {cause}", self._import_log)

    def _await_ready(self, silence_s: float) -> dict[str, Any] | None:
        """Wait until the worker is ready and return None. If it dies or goes silent, return how it ended."""
        channel = self._channel
        assert channel is not None
        received, timed_out = b"", False
        while protocol.READY not in received:
            timed_out = not select.select([channel], [], [], silence_s)[0]
            chunk = b"" if timed_out else channel.receive()
            if not chunk:
                break
            received = received[-len(protocol.READY) :] + chunk
        self._processes.check()
        if protocol.READY in received:
            return None
        try:
            status = None if timed_out else channel.exit_status()
        finally:
            self.close()
        if status is None:
            return {"timed_out": True}
        return {"signal": -status} if status < 0 else {"code": status}


def _as_json(job: Job, transport: Transport) -> dict[str, Any]:
    """Return the job as the worker reads it, after placing its files where the worker can reach them."""
    model, *beside = transport.place([job.model.path, *job.model.weights, *job.files])
    return {
        "model": model,
        "weights": beside[: len(job.model.weights)],
        "format": job.model.format.name,
        "outputs": [output.name for output in job.model.outputs] or job.model.output_names,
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


def _read_outcome(folder: Path, ending: dict[str, Any], job: Job, import_log: str) -> Outcome:
    log = import_log + _read_log(folder)
    if ending != {"code": 0} or not (folder / protocol.RESULT).exists():
        stages = (folder / protocol.STAGE).read_text().split() if (folder / protocol.STAGE).exists() else []
        return Outcome(folder, log, _describe(ending, stages[-1] if stages else "start", job.timeout_s))
    result = protocol.read_json(str(folder), protocol.RESULT)
    if "failure" in result:
        return Outcome(folder, log, Failure(**result["failure"]))
    if job.program:
        return Outcome(folder, log, exit_status=result["exit_status"])

    def located(files: dict[str, str | None]) -> Outputs:
        return {name: folder / Path(filename).name if filename else None for name, filename in files.items()}

    return Outcome(
        folder,
        log,
        observation=Observation(**result["observation"]),
        variants=tuple(
            Variant(located(variant["outputs"]), variant["runs"]) for variant in result["variants"]
        ),
        runs=result["runs"],
        second_outputs=located(result["second_outputs"]) if "second_outputs" in result else None,
        round=Round(**result["round"]) if "round" in result else None,
    )


def _describe(ending: dict[str, Any], stage: str, timeout_s: float) -> Failure:
    """Describe a process that ended without writing a result."""
    if ending.get("timed_out"):
        return Failure(kind="timeout", stage=stage, message=f"it did not finish within {timeout_s:g} s")
    if "signal" in ending:
        names = {member.value: member.name for member in signal.Signals}
        name = names.get(ending["signal"], f"signal {ending['signal']}")
        message = f"killed by {name}" + (", possibly out of memory" if name == "SIGKILL" else "")
        return Failure(kind="signal", stage=stage, message=message, signal=name)
    # An exit before the framework was given the model is the worker's own failure.
    message = f"the process exited with status {ending['code']} before it had finished"
    return Failure(kind="unavailable" if stage == "start" else "signal", stage=stage, message=message)


def _read_log(folder: Path) -> str:
    """Return a job's log. A very long one is cut down to its start and its end."""
    path = folder / protocol.LOG
    if not path.exists():
        return ""
    with path.open("rb") as file:
        text = file.read(LOG_LIMIT // 2)
        if path.stat().st_size > LOG_LIMIT:
            file.seek(-LOG_LIMIT // 2, os.SEEK_END)
            text += b"\n[...]\n"
        return (text + file.read(LOG_LIMIT // 2)).decode(errors="replace")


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
        key = (frozenset(variables.items()), fork_safe)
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
            with self._guard:
                self._idle.setdefault(key, []).append(worker)
