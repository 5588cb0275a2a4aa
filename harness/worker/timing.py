"""Times one loaded model: its first inference, a warm-up, and then steady samples."""

from __future__ import annotations

import gc
import resource
import sys
from time import perf_counter
from typing import Any, Callable

from .adapter import Adapter, Tensors

STRETCH_S, STRETCH_RUNS = 0.03, 100
"""The longest run of samples between two checks of the outputs. Each check cools the CPU's caches."""
MOST_WARM_STRETCHES = 8
CHECKS, CHECKS_S = 250, 0.25
STILL_FALLING = 0.95
LEAST_SAMPLES, MOST_SAMPLES = 3, 500


def time_model(
    adapter: Adapter,
    inputs: Tensors,
    checked_run: Callable[[Tensors], float],
    seconds: float,
    more_checks: bool,
) -> dict[str, Any]:
    """Take samples for about `seconds`, and return them with the process's peak memory.

    `checked_run` runs the model once, records its outputs and returns milliseconds. It may modify its
    inputs. With `more_checks`, the model is then run again only to see whether its outputs vary.
    """
    gc.disable()
    feed = copied(inputs)
    first_ms = checked_run(feed)
    # A model that writes into its inputs needs new ones for every run.
    call = adapter.bare_call(feed) if _are_alike(feed, inputs) else None

    def stretch() -> list[float]:
        checked_ms = checked_run(copied(inputs))
        if call is None or checked_ms > STRETCH_S * 1000 / 3:
            return [checked_ms]
        return _tight_loop(call)[1:] or [checked_ms]

    warm_up = _warm_up(stretch, seconds)
    samples: list[float] = []
    deadline = perf_counter() + seconds
    while len(samples) < LEAST_SAMPLES or (len(samples) < MOST_SAMPLES and perf_counter() < deadline):
        samples += stretch()
    peak_mb, deadline = _peak_mb(), perf_counter() + CHECKS_S
    # Most samples' outputs were not checked, and a race shows most often on a quiet machine.
    for _ in range(CHECKS if more_checks else 0):
        if perf_counter() + samples[-1] / 1000 > deadline:
            break
        checked_run(copied(inputs))
    warm_up, samples = ([round(each, 6) for each in taken] for taken in (warm_up, samples))
    return {"first_ms": first_ms, "warm_up_ms": warm_up, "samples_ms": samples, "peak_memory_mb": peak_mb}


def copied(inputs: Tensors) -> Tensors:
    """Return copies of the inputs, which a framework is free to write into."""
    return {name: tensor.copy() for name, tensor in inputs.items()}


def _are_alike(feed: Tensors, inputs: Tensors) -> bool:
    return feed.keys() == inputs.keys() and all(
        feed[name].shape == tensor.shape and _bytes_of(feed[name]) == _bytes_of(tensor)
        for name, tensor in inputs.items()
    )


def _bytes_of(tensor: Any) -> memoryview:
    return memoryview(tensor.reshape(-1).view("u1"))


def _tight_loop(call: Callable[[], object]) -> list[float]:
    samples, deadline = [], perf_counter() + STRETCH_S
    for _ in range(STRETCH_RUNS + 1):
        start = perf_counter()
        call()
        end = perf_counter()
        samples.append((end - start) * 1000)
        if end > deadline:
            break
    return samples


def _warm_up(stretch: Callable[[], list[float]], seconds: float) -> list[float]:
    """Take samples until they stop getting faster or the time is up, and return them."""
    deadline = perf_counter() + seconds
    samples: list[float] = []
    before = float("inf")
    for _ in range(MOST_WARM_STRETCHES):
        latest = stretch()
        samples += latest
        typical = sorted(latest)[len(latest) // 2]
        if typical > STILL_FALLING * before or perf_counter() > deadline:
            break
        before = typical
    return samples


def _peak_mb() -> float:
    # On Linux, ru_maxrss is inherited from the parent process, and VmHWM is not.
    try:
        with open("/proc/self/status") as file:
            return next(int(line.split()[1]) for line in file if line.startswith("VmHWM")) * 1024 / 1e6
    except (OSError, StopIteration):
        return (
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            * (1 if sys.platform == "darwin" else 1024)
            / 1e6
        )
