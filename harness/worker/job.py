"""One job, in its own process: load, infer, and write down what happened."""

from __future__ import annotations

import gc
import importlib
import os
import subprocess
import sys
import time
import traceback
from typing import Any, Callable

import numpy as np

from . import protocol
from .adapters.base import Adapter, NotToBlame, Tensors, Unsupported
from .variants import Variants, save_outputs

# A race may show in one run of many. Small models get the most runs, and large ones the least.
REPEAT_MIN, REPEAT_MAX, REPEAT_S = 3, 100, 0.5
WARM_UP_MIN, WARM_UP_MAX, WARM_UP_S = 2, 50, 0.05
SAMPLES_MIN, SAMPLES_MAX, SAMPLES_S = 10, 200, 0.25
SLOW_MODEL_SAMPLES, SLOW_MODEL_S = 3, 10.0


def run_job(adapter_type: type[Adapter], folder: str) -> None:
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
                adapter_type = importlib.import_module(".adapters." + job["adapter"], __package__).ADAPTER
            _measure(adapter_type, job, folder, stages, result)
    except Exception as error:
        traceback.print_exc()
        result["failure"] = _describe(error, stages.current)
    protocol.write_json(folder, protocol.RESULT, result)


def _describe(error: Exception, stage: str) -> dict[str, Any]:
    if isinstance(error, Unsupported):
        return {"kind": "unsupported", "stage": stage, "message": str(error), "lack": error.lack}
    if isinstance(error, NotToBlame):
        return {"kind": "unavailable", "stage": stage, "message": str(error)}
    kind = "unavailable" if stage in protocol.OWN_STAGES else "exception"
    return {"kind": kind, "stage": stage, "message": f"{type(error).__name__}: {error}"}


def _measure(
    adapter_type: type[Adapter],
    job: dict[str, Any],
    folder: str,
    stages: protocol.Stages,
    result: dict[str, Any],
) -> None:
    inputs = _read(job["inputs"])
    second_inputs = _read(job["second_inputs"]) if job["second_inputs"] else None
    variants = Variants(folder, stages)
    stages.enter("load")
    adapter = adapter_type(job, stages.enter)
    adapter.load()

    def infer() -> float:
        # Copies, because a framework may write into its inputs.
        feed = {name: tensor.copy() for name, tensor in inputs.items()}
        stages.enter("timing" if job["purpose"] == "time" else "infer")
        start = time.perf_counter()
        outputs = adapter.infer(feed)
        elapsed_ms = (time.perf_counter() - start) * 1000
        variants.add(outputs)
        return elapsed_ms

    if job["purpose"] == "time":
        result["samples_ms"] = _time(infer)
    elif job["purpose"] == "repeat":
        _repeat(infer, REPEAT_MIN, REPEAT_MAX, REPEAT_S)
    else:
        infer()
    result.update(variants=variants.listing(), runs=variants.runs)
    stages.enter("inspect")
    result["observation"] = adapter.observe(inputs)
    if second_inputs is not None:
        stages.enter("second-input")
        result["second_outputs"] = save_outputs(adapter.infer(second_inputs), folder, "second")
    # A corrupted heap often shows only when the model is freed.
    stages.enter("unload" if second_inputs is None else "second-unload")
    adapter.unload()


def _read(files: dict[str, str]) -> Tensors:
    return {name: np.load(path, allow_pickle=False) for name, path in files.items()}


def _repeat(infer: Callable[[], float], least: int, most: int, seconds: float) -> list[float]:
    deadline = time.monotonic() + seconds
    samples: list[float] = []
    while len(samples) < least or (len(samples) < most and time.monotonic() < deadline):
        samples.append(infer())
    return samples


def _time(infer: Callable[[], float]) -> list[float]:
    gc.disable()
    last_ms = _repeat(infer, WARM_UP_MIN, WARM_UP_MAX, WARM_UP_S)[-1]
    is_slow = last_ms * SAMPLES_MIN > SLOW_MODEL_S * 1000
    return _repeat(infer, SLOW_MODEL_SAMPLES if is_slow else SAMPLES_MIN, SAMPLES_MAX, SAMPLES_S)
