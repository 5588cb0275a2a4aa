"""Turning a verdict into the CellResult that is stored."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from harness.domain.job import Outcome
from harness.domain.machines import machine_key
from harness.domain.plan import Cell, KnownFailure
from harness.domain.results import CellResult, Failure, Gpu, HostInfo
from harness.envs.hardware import gpu_for
from harness.errors import DeviceUnavailable, InternalFault, Unavailable
from harness.execution.cuda import card_warnings
from harness.frameworks import FRAMEWORKS
from harness.judge.verdict import Verdict, judge_failure

MESSAGE_LIMIT = 4000
NEVER_JUDGED = ("not-a-tensor", "no-reference")


def record(cell: Cell, verdict: Verdict, host: HostInfo, **facts: Any) -> CellResult:
    """Build a cell's result from its verdict. `facts` sets the other fields."""
    hardware = FRAMEWORKS[cell.framework].device(cell.device).hardware
    gpu = _card(cell, host)
    fields = {
        **cell.identity().model_dump(),
        "host": host.name,
        "machine": cell.machine and machine_key(host),
        "hardware": host.cpu if hardware == "cpu" else gpu.name if gpu else None,
        "driver": gpu.driver if gpu else None,
        "compute_capability": gpu.compute_capability if gpu else None,
        **verdict_fields(verdict),
    }
    return CellResult(**{**fields, **facts})


def record_failure(cell: Cell, failure: Failure, host: HostInfo) -> CellResult:
    """Build the result of a cell that could not be run."""
    verdict = judge_failure(failure, FRAMEWORKS[cell.framework])
    return record(cell, verdict, host, internal_error=failure.is_internal)


def failure_from(error: Unavailable) -> Failure:
    """Describe an environment or a device that does not work as a cell's failure."""
    stage = "device" if isinstance(error, DeviceUnavailable) else "environment"
    return Failure(
        kind="unavailable", stage=stage, message=str(error), is_internal=isinstance(error, InternalFault)
    )


def _card(cell: Cell, host: HostInfo) -> Gpu | None:
    device = FRAMEWORKS[cell.framework].device(cell.device)
    return gpu_for(device.hardware, host, device.card)


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    """Return the fields of a CellResult that come from its verdict."""
    message = verdict.message
    if message is not None:
        message = message.strip()[:MESSAGE_LIMIT].encode(errors="replace").decode()
    return {
        "status": verdict.status,
        "stage": verdict.stage,
        "message": message,
        "signal": verdict.signal,
        "lack": verdict.lack,
        "doubt": None,
        "symptoms": verdict.symptoms,
        "outputs": verdict.outputs,
    }


def observed_fields(cell: Cell, outcome: Outcome, host: HostInfo) -> dict[str, Any]:
    """Return the fields of a CellResult that say how the framework ran: placement, threads and flags."""
    warnings = card_warnings(outcome, _card(cell, host))
    if "TracerWarning" in outcome.log:
        warnings.append(
            "tracing warned that it froze a value of the module, which may not hold for other inputs"
        )
    if outcome.failure is not None:
        return {"warnings": warnings, "internal_error": outcome.failure.is_internal}
    seen = outcome.observation
    variables = [
        {"key": f"env.{name}", "requested": value, "state": "unverified"}
        for name, value in cell.settings.get("env", {}).items()
    ]
    fields = {
        "placement": seen.placement,
        "cpu_nodes": seen.cpu_nodes,
        "threads": seen.threads,
        "flags": [*seen.flags, *variables],
        "runs": outcome.runs,
        "warnings": warnings,
    }
    return {**fields, "hardware": seen.device_name} if seen.device_name and cell.device != "cpu" else fields


def with_known(result: CellResult, cell: Cell, known: tuple[KnownFailure, ...]) -> CellResult:
    """Mark the result as known if one of the matrix's `known` entries covers it."""
    # An interpreter's version is learnt only by running it.
    as_run = replace(cell, version=result.version)
    entries = () if result.internal_error else known
    entry = next((each for each in entries if each.covers(as_run, result.status)), None)
    return result.model_copy(
        update={"known": entry is not None, "known_reason": (entry and entry.reason) or None}
    )


def ignoring_unjudgeable(result: CellResult) -> CellResult:
    """Return a pass if the cell is `unjudged` only for outputs that no release can be judged on.

    In a search, such an output would hide the releases that get all the other outputs right.
    """
    statuses = {output.status for output in result.outputs if output.reason not in NEVER_JUDGED}
    is_right = (
        result.status == "unjudged"
        and statuses == {"pass"}
        and result.input_sets.count("unjudged") in (0, len(result.input_sets))
    )
    return result.model_copy(update={"status": "pass", "message": None}) if is_right else result
