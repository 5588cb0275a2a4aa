"""Reads what a worker left in a job's folder, and says whose fault a failure was."""

from __future__ import annotations

import os
import re
import signal
from pathlib import Path
from typing import Any

from harness.domain.job import Job, Outcome, Outputs, Round, Variant
from harness.domain.results import Failure, Observation
from harness.envs.machine_faults import FAULT_SIGNALS, Evidence, limits_note, machine_cause, state_here
from harness.errors import MachineFault, Unavailable
from harness.worker import protocol
from harness.worker.machine import MachineState

Ending = dict[str, Any]
"""How a process ended, such as {"code": 0} or {"signal": 11}, with the state of the machine if it failed."""
LOG_LIMIT = 256 * 1024
LAST_WORDS = 8 * 1024
NUMPY_MISMATCH = re.compile(
    r"compiled using NumPy 1|_ARRAY_API not found|multiarray failed to import|numpy\.dtype size changed"
    r"|compiled against (ABI|API) version"
)


def read_outcome(folder: Path, ending: Ending, job: Job, import_log: str) -> Outcome:
    """Return the outcome of a job whose worker saw it end. A failure of the machine is `unavailable`."""
    job_log = read_log(folder)
    log = import_log + job_log
    has_result = "code" in ending and (folder / protocol.RESULT).exists()
    result = protocol.read_json(str(folder), protocol.RESULT) if has_result else {}
    if not has_result or "failure" in result:
        failure = Failure(**result["failure"]) if has_result else _describe(ending, folder, job.timeout_s)
        state = MachineState(**{**ending.get("machine", {}), **result.get("size", {})})
        files = (job.model.path, *job.model.weights, *job.inputs.values())
        size = sum(path.stat().st_size for path in files if path.exists())
        is_hang = failure.kind == "timeout"
        evidence = Evidence(failure.message, state, job_log[-LAST_WORDS:], failure.signal, is_hang, size)
        if failure.kind != "unsupported" and (cause := machine_cause(evidence) or _interruption(ending)):
            says_more = has_result or failure.signal in FAULT_SIGNALS
            return _machine_fault(
                folder, log, failure.stage, f"{cause}: {failure.message}" if says_more else cause
            )
        if failure.kind == "signal":
            failure = failure.model_copy(update={"message": failure.message + limits_note(state)})
        return Outcome(folder, log, failure)
    if job.program:
        name = _signal_name(-result["exit_status"]) if result["exit_status"] < 0 else None
        if cause := machine_cause(Evidence("", MachineState(), signal=name)):
            return _machine_fault(folder, log, "start", cause)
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


def lost_outcome(folder: Path, ending: Ending, import_log: str) -> Outcome:
    """Return the outcome of a job whose worker was lost. The release runs in another process than that."""
    if "silent_s" in ending:
        cause = f"its worker was paused or stopped answering for {ending['silent_s']:g} s"
    else:
        cause = _lost_to_machine(folder, ending, "") or f"its worker was lost: {_how_it_ended(ending)}"
    return _machine_fault(folder, import_log + read_log(folder), _last_stage(folder), cause)


def import_failure(folder: Path, ending: Ending, log: str) -> Unavailable:
    """Return the error for a worker that could not import its framework. `ending` may be its report."""
    if cause := _lost_to_machine(folder, ending, log):
        return MachineFault(cause, log)
    if "silent_s" in ending:
        cause = f"its worker was paused, or did not import the framework within {ending['silent_s']:g} s"
        return MachineFault(cause, log)
    cause = ending["error"].strip(": \n") if "error" in ending else _how_it_ended(ending)
    if NUMPY_MISMATCH.search(log):
        cause = f"it was built for another version of numpy than the one installed ({cause})"
    return Unavailable(f"the framework can't be imported: {cause}", log)


def read_log(folder: Path) -> str:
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


def _machine_fault(folder: Path, log: str, stage: str, message: str) -> Outcome:
    failure = Failure(kind="unavailable", stage=stage, message=message)
    return Outcome(folder, log, failure, is_machine_fault=True)


def _lost_to_machine(folder: Path, ending: Ending, log: str) -> str | None:
    """Say how the machine ended a worker or broke its import, if it did."""
    state = MachineState(**ending["machine"]) if "machine" in ending else state_here(str(folder))
    if "cannot_write" in ending:
        reason = ending["cannot_write"]
        return machine_cause(Evidence(reason, state)) or f"the worker can't write its files ({reason})"
    # A library that is missing at the import is a fault of the environment, so only the log is given.
    said = f"{log[-LAST_WORDS:]}\n{ending.get('error', '')}"
    # OpenBLAS raises SIGINT itself when it can't start its threads, so the log is asked first.
    cause = machine_cause(Evidence("", state, said))
    if cause is None and "signal" in ending:
        cause = machine_cause(Evidence("", state, signal=_signal_name(ending["signal"])))
    return cause


def _interruption(ending: Ending) -> str | None:
    """Say what kept a job from running to its end, where its worker saw that it was not the release."""
    if "stopped" in ending:
        return "something outside the run stopped its process, and did not continue it"
    if "cannot_start" in ending:
        return f"this machine could not start a process for it ({ending['cannot_start']})"
    return "the worker can't write its files" if ending.get("code") == protocol.JOB_CANNOT_WRITE else None


def _describe(ending: Ending, folder: Path, timeout_s: float) -> Failure:
    """Describe a job that ended without writing a result."""
    stage = _last_stage(folder)
    if "signal" in ending:
        name = _signal_name(ending["signal"])
        return Failure(kind="signal", stage=stage, message=_how_it_ended(ending), signal=name)
    if "code" in ending:
        # An exit before the framework was given the model is the worker's own failure.
        kind = "unavailable" if stage == "start" else "signal"
        return Failure(kind=kind, stage=stage, message=_how_it_ended(ending))
    return Failure(kind="timeout", stage=stage, message=f"it did not finish within {timeout_s:g} s")


def _how_it_ended(ending: Ending) -> str:
    if "signal" in ending:
        return f"killed by {_signal_name(ending['signal'])}"
    return f"the process exited with status {ending['code']} before it had finished"


def _signal_name(number: int) -> str:
    return {member.value: member.name for member in signal.Signals}.get(number, f"signal {number}")


def _last_stage(folder: Path) -> str:
    stages = (folder / protocol.STAGE).read_text().split() if (folder / protocol.STAGE).exists() else []
    return stages[-1] if stages else "start"
