"""Runs one job in the current process: it loads the model, runs it, and writes down what happened."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
import traceback
from typing import Any, Callable

from . import protocol
from .adapter import Adapter, SetupError, Tensors, Unsupported
from .loading import load_adapter
from .machine import process_size
from .mistakes import own_mistake
from .npy import read_npy
from .timing import copied, time_model
from .values import missing_type, packed
from .variants import Variants, save_outputs

# A race may show in one run of many. Small models get the most runs, and large ones the least.
REPEAT_MIN, REPEAT_MAX, REPEAT_S = 3, 100, 0.5
INSTANT_MS, INSTANT_REPEATS = 0.04, 10
"""A model that takes under 40 µs and gives identical outputs is repeated only 10 times.

A run that short is not split among threads, so it has no race. Scripts always get the full count.
"""


def run_job(adapter_type: type[Adapter], folder: str) -> int:
    """Run the job that is described in `folder`, write what happened there, and return an exit status."""
    try:
        result = _attempt(adapter_type, folder)
        protocol.write_json(folder, protocol.RESULT, result)
    except OSError:
        return protocol.JOB_CANNOT_WRITE
    return protocol.JOB_FAILED if "failure" in result else 0


def _attempt(adapter_type: type[Adapter], folder: str) -> dict[str, Any]:
    """Return the job's measurements, or its failure."""
    stages = protocol.Stages(folder)
    stages.enter("start")
    result: dict[str, Any] = {}
    try:
        job = protocol.read_json(folder, protocol.JOB)
        if job["program"]:
            beside_model = os.path.dirname(job["model"])
            result["exit_status"] = subprocess.call([sys.executable, *job["program"]], cwd=beside_model)
        else:
            job["framework_module"] = adapter_type.module.__name__.partition(".")[0]
            if job["adapter"]:
                adapter_type = load_adapter(job["adapter"])
            _measure(adapter_type, job, folder, stages, result)
    except Exception as error:
        result = {
            "failure": _describe(error, stages.current, adapter_type),
            "size": process_size(os.getpid()),
        }
        # The log may be on a full disk, or at the limit on a file's size.
        with contextlib.suppress(OSError):
            traceback.print_exc()
    return result


def _describe(error: Exception, stage: str, adapter_type: type[Adapter]) -> dict[str, Any]:
    if isinstance(error, Unsupported):
        return {"kind": "unsupported", "stage": stage, "message": str(error), "lack": error.lack}
    if isinstance(error, SetupError):
        return {"kind": "unavailable", "stage": stage, "message": str(error)}
    message = f"{type(error).__name__}: {error}"
    place = own_mistake(error, adapter_type)
    if place is not None:
        message = f"infermatrix itself failed at {place}, please report it: {message}"
        return {"kind": "unavailable", "stage": stage, "message": message, "is_internal": True}
    kind = "unavailable" if stage in protocol.OWN_STAGES else "exception"
    return {"kind": kind, "stage": stage, "message": message}


def _measure(
    adapter_type: type[Adapter],
    job: dict[str, Any],
    folder: str,
    stages: protocol.Stages,
    result: dict[str, Any],
) -> None:
    """Load and run the model as the job asks, and add the measurements to `result`."""
    inputs = _read(job["inputs"])
    second_inputs = _read(job["second_inputs"]) if job["second_inputs"] else None
    variants = Variants(folder, stages)
    stages.enter("load")
    lack = missing_type(job, adapter_type.value_types)
    if lack:
        raise Unsupported("format", lack)
    started = time.perf_counter()
    adapter = adapter_type(job, stages.enter)
    adapter.load()
    loaded = time.perf_counter()

    def infer(feed: Tensors) -> float:
        stages.enter("timing" if job["purpose"] == "time" else "infer")
        start = time.perf_counter()
        outputs = adapter.infer(feed)
        elapsed_ms = (time.perf_counter() - start) * 1000
        variants.add(packed(outputs, job["output_types"]))
        return elapsed_ms

    # Every run gets copies, because a framework may write into its inputs.
    if job["purpose"] == "time":
        compiling = stages.entered_at.get("compile")
        result["round"] = {
            "load_ms": ((compiling or loaded) - started) * 1000,
            "compile_ms": compiling and (loaded - compiling) * 1000,
            **time_model(adapter, inputs, infer, job["sampling_s"], job["more_checks"]),
        }
    elif job["purpose"] == "repeat":
        _repeat(
            lambda: infer(copied(inputs)), lambda: job["format"] != "script" and len(variants.listing()) == 1
        )
    else:
        infer(copied(inputs))
    result.update(variants=variants.listing(), runs=variants.runs)
    stages.enter("inspect")
    result["observation"] = adapter.observe(inputs)
    if second_inputs is not None:
        stages.enter("second-input")
        second = packed(adapter.infer(second_inputs), job["output_types"])
        result["second_outputs"] = save_outputs(second, folder, "second")
    # A corrupted heap often shows only when the model is freed.
    stages.enter("unload" if second_inputs is None else "second-unload")
    adapter.unload()


def _read(files: dict[str, str]) -> Tensors:
    return {name: read_npy(path) for name, path in files.items()}


def _repeat(infer: Callable[[], float], may_be_instant: Callable[[], bool]) -> None:
    """Run the model 3 to 100 times, for about half a second, to see whether its outputs vary."""
    deadline, taken_ms = time.monotonic() + REPEAT_S, []
    for count in range(1, REPEAT_MAX + 1):
        taken_ms.append(infer())
        is_instant = count == INSTANT_REPEATS and min(taken_ms) < INSTANT_MS and may_be_instant()
        if is_instant or (count >= REPEAT_MIN and time.monotonic() > deadline):
            return
