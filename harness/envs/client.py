"""The host's end of a worker: start it, hand it jobs, and read back what happened."""

from __future__ import annotations

import json
import os
import select
import signal
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.domain.outcome import Job, Lap, Outcome, Outputs, Variant
from harness.domain.results import Failure, Observation
from harness.envs.processes import Processes
from harness.envs.site import Link, Site
from harness.errors import Unavailable
from harness.worker import protocol

IMPORT_TIMEOUT_S = 180.0
SILENCE_S = 9 * protocol.HEARTBEAT_S
LOG_LIMIT = 256 * 1024


@dataclass(frozen=True)
class Hello:
    python: str
    build: str
    module_file: str
    module_time: float
    packages: dict[str, str]


class Worker:
    """One import of a framework. It forks for each job, and is started again if it dies."""

    def __init__(self, site: Site, scratch: Path, processes: Processes, fork_safe: bool = True) -> None:
        self._site = site
        self._scratch = scratch
        self._processes = processes
        self._fork_safe = fork_safe
        self._link: Link | None = None
        self._import_log = ""
        self.hello = self._start()

    def run(self, job: Job) -> Outcome:
        # An idle worker says nothing, so a link that can be read has closed.
        if self._link is None or select.select([self._link], [], [], 0)[0]:
            self.close()
            self._start()
        assert self._link is not None
        folder = self._new_folder()
        protocol.write_json(str(folder), protocol.JOB, _as_json(job, self._site))
        self._link.send(json.dumps(self._site.send_folder(folder)).encode() + b"\n")
        ending = self._await_bell(SILENCE_S)
        self._site.fetch_folder(folder)
        ending = ending or protocol.read_json(str(folder), protocol.EXIT)
        return _read_outcome(folder, ending, job, self._import_log)

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
            self._link = None

    def _new_folder(self) -> Path:
        folder = self._scratch / uuid.uuid4().hex
        folder.mkdir()
        return folder

    def _start(self) -> Hello:
        folder = self._new_folder()
        self._link = self._site.start_worker(folder, [] if self._fork_safe else ["--spawn"])
        ending = self._await_bell(IMPORT_TIMEOUT_S)
        self._site.fetch_folder(folder)
        self._import_log = _read_log(folder)
        if ending is None:
            hello = protocol.read_json(str(folder), protocol.HELLO)
            if "error" not in hello:
                return Hello(**hello)
            self.close()
        cause = hello["error"] if ending is None else _describe(ending, "import", IMPORT_TIMEOUT_S).message
        raise Unavailable(f"the framework can't be imported: {cause}", self._import_log)

    def _await_bell(self, silence_s: float) -> dict[str, Any] | None:
        """None once it rings. Otherwise, how the worker itself ended."""
        link = self._link
        assert link is not None
        heard, timed_out = b"", False
        while protocol.BELL not in heard:
            timed_out = not select.select([link], [], [], silence_s)[0]
            chunk = b"" if timed_out else link.receive()
            if not chunk:
                break
            heard = heard[-len(protocol.BELL) :] + chunk
        self._processes.check()
        if protocol.BELL in heard:
            return None
        try:
            status = None if timed_out else link.exit_status()
        finally:
            self.close()
        if status is None:
            return {"timed_out": True}
        return {"signal": -status} if status < 0 else {"code": status}


def _as_json(job: Job, site: Site) -> dict[str, Any]:
    model, *beside = site.place([job.model.path, *job.model.weights, *job.files])
    return {
        "model": model,
        "weights": beside[: len(job.model.weights)],
        "format": job.model.format,
        "outputs": [output.name for output in job.model.outputs] or job.model.output_names,
        "function": job.model.function,
        "inputs_have_order": job.model.inputs_have_order,
        "adapter": job.adapter,
        "inputs": {name: site.place([path])[0] for name, path in job.inputs.items()},
        "second_inputs": {name: site.place([path])[0] for name, path in (job.second_inputs or {}).items()},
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
        lap=Lap(**result["lap"]) if "lap" in result else None,
    )


def _describe(ending: dict[str, Any], stage: str, timeout_s: float) -> Failure:
    if ending.get("timed_out"):
        return Failure(kind="timeout", stage=stage, message=f"no end after {timeout_s:g} s")
    if "signal" in ending:
        names = {member.value: member.name for member in signal.Signals}
        name = names.get(ending["signal"], f"signal {ending['signal']}")
        message = f"killed by {name}" + (", possibly out of memory" if name == "SIGKILL" else "")
        return Failure(kind="signal", stage=stage, message=message, signal=name)
    # An exit before the framework was given the model is the worker's own failure.
    message = f"the process exited with status {ending['code']} before it had finished"
    return Failure(kind="unavailable" if stage == "start" else "signal", stage=stage, message=message)


def _read_log(folder: Path) -> str:
    """Its start and its end, where a framework has printed without limit."""
    path = folder / protocol.LOG
    if not path.exists():
        return ""
    with path.open("rb") as file:
        text = file.read(LOG_LIMIT // 2)
        if path.stat().st_size > LOG_LIMIT:
            file.seek(-LOG_LIMIT // 2, os.SEEK_END)
            text += b"\n[...]\n"
        return (text + file.read(LOG_LIMIT // 2)).decode(errors="replace")
