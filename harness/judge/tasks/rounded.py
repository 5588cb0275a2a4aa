"""Decides how much a comparison by task forgives below f32, from the noise of healthy runs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from harness.domain.case import Tensor, open_tensor
from harness.domain.job import Outputs
from harness.judge.assessment import assess
from harness.judge.tasks.common import CannotTell, Task

Compare = Callable[[Task], str | None]
LEEWAYS = (0.125, 0.25, 0.5, 1.0)


def held_to_noise(compare: Compare, task: Task) -> str | None:
    """Return what `compare` finds wrong, unless rounding explains it. A limit that the user gave is final."""
    comparison, context = task.comparison, task.context
    given = (comparison.min, comparison.iou, comparison.score_tolerance, comparison.distance)
    is_given = any(each is not None for each in given)
    is_given = is_given or (comparison.method == "top-k" and context.has_user_tolerance)
    if context.precision == "f32" or is_given or comparison.method == "text":
        return compare(task)
    if comparison.method in ("cosine", "top-k") and task.pair[1].dtype.kind == "f":
        return _vectors(compare, task)
    return _by_leeway(compare, task)


def _vectors(compare: Compare, task: Task) -> str | None:
    """Forgive a difference in direction or rank only if the whole tensor is within the noise."""
    if (words := compare(task)) is None:
        return None
    found = assess(task.lead, *task.pair, task.context)
    if found.status == "pass":
        return None
    if found.status == "unjudged":
        raise CannotTell(f"{words}, and {found.reason}")
    if task.comparison.method == "cosine":
        rescaled = assess(task.lead, _with_length_of(*task.pair, task.axis()), task.pair[1], task.context)
        if rescaled.status == "pass":
            raise CannotTell(f"points the right way, but {found.reason}; set `min` to ignore its length")
    return f"{words}, and {found.reason}"


def _with_length_of(actual: Tensor, expected: Tensor, axis: int) -> Tensor:
    with np.errstate(all="ignore"):
        ours, theirs = (
            np.linalg.norm(each.astype(np.float32), axis=axis, keepdims=True) for each in (actual, expected)
        )
        return np.asarray(actual * np.nan_to_num(theirs / ours, nan=1, posinf=1))


def _by_leeway(compare: Compare, task: Task) -> str | None:
    """Allow twice the leeway that healthy runs need. Beyond that, and within the defaults, say nothing."""
    with suppress(CannotTell):
        if compare(replace(task, leeway=0.0)) is None:
            return None
    words, probes = compare(task), task.context.probes() if task.context.probes else None
    if probes is None:
        return words

    def tensors(run: Outputs) -> dict[str, Tensor]:
        return {name: probes.view(open_tensor(path)) for name in task.expected if (path := run.get(name))}

    def passes(healthy: Task) -> bool:
        with suppress(CannotTell):
            return compare(healthy) is None
        return True

    plain, precision = tensors(probes.plain), task.context.precision
    runs = [
        each for each in map(tensors, probes.dithered) if each.keys() == plain.keys() == task.expected.keys()
    ]
    if task.comparison.method != "detections":
        runs = [run for run in runs if all(run[name].shape == plain[name].shape for name in plain)]
    healthy = [replace(task, actual=run, expected=plain) for run in runs]
    needed = next((each for each in LEEWAYS if all(passes(replace(t, leeway=each)) for t in healthy)), None)
    if words is not None:
        # If healthy runs fail too, the method can't tell. Values that are far outside the noise still can.
        if needed is None and not _is_beyond_noise(task):
            raise CannotTell(f"{words}, but rounding at {precision} fails this comparison too; run it at f32")
        return words
    if (
        healthy
        and probes.covers_graph
        and (words := compare(replace(task, leeway=min(2 * (needed or 1), 1))))
    ):
        raise CannotTell(f"{words}, which is more than rounding at {precision} was seen to cause")
    return None


def _is_beyond_noise(task: Task) -> bool:
    actual, expected = task.pair
    if expected.dtype.kind != "f" or actual.shape != expected.shape or task.comparison.method == "detections":
        return False
    return assess(task.lead, actual, expected, task.context).status == "mismatch"
