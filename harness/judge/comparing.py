"""Compares one output with its reference, by the method that the case chose for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from harness.domain.case import Tensor, describe_shape, open_tensor
from harness.domain.job import Outputs
from harness.domain.plan import UserTolerance
from harness.domain.results import Observation, OutputResult
from harness.domain.sources import Comparison, Method, comparison_for
from harness.domain.symptoms import Symptom
from harness.judge.metrics import metrics_of
from harness.judge.output import PLAIN_API, explained_by, is_padded, judge_output
from harness.judge.symptoms import NON_FINITE, blocks, value_symptoms
from harness.judge.tasks.common import CannotTell, Task
from harness.judge.tasks.detections import compare_detections
from harness.judge.tasks.keypoints import compare_keypoints
from harness.judge.tasks.masks import compare_masks
from harness.judge.tasks.rounded import held_to_noise
from harness.judge.tasks.text import compare_text
from harness.judge.tasks.vectors import compare_cosine, compare_top_k
from harness.judge.tolerance import Context

TASKS: dict[Method, Callable[[Task], str | None]] = {
    "cosine": compare_cosine,
    "top-k": compare_top_k,
    "detections": compare_detections,
    "keypoints": compare_keypoints,
    "masks": compare_masks,
    "text": compare_text,
}
ANY_LENGTH = ("detections", "text")
# A method that is set on every output applies only to these dtype kinds. The rest are compared elementwise.
KINDS: dict[Method, str] = {"cosine": "f", "top-k": "f", "text": "U"}


def compare_output(
    name: str,
    actual: Outputs,
    expected: Outputs,
    comparisons: Mapping[str, Comparison],
    context: Context,
    api: Observation = PLAIN_API,
    view: Callable[[Tensor], Tensor] = lambda tensor: tensor,
) -> OutputResult:
    """Return the verdict on the output `name`, which both `actual` and `expected` must have.

    `view` picks the part of each tensor that is judged.
    """
    lead, comparison = comparison_for(name, comparisons)
    members = [lead, *comparison.partners]
    got, right = (
        {each: view(open_tensor(p)) for each in members if (p := side.get(each))}
        for side in (actual, expected)
    )
    is_misplaced = lead not in comparisons and right[name].dtype.kind not in KINDS.get(
        comparison.method, "biuf"
    )
    is_one_number = comparison.method in ("cosine", "top-k") and right[name].size == 1
    if comparison.method == "elementwise" or is_misplaced or is_one_number:
        return judge_output(name, got[name], right[name], with_own_tolerance(context, comparison), api)
    for each in got.keys() & right.keys():
        if got[each].size == right[each].size and is_padded(got[each], right[each].ndim, api.min_rank):
            got[each] = got[each].reshape(right[each].shape)
    facts: dict[str, Any] = {"name": name, "shape": list(got[name].shape), "dtype": got[name].dtype.name}
    facts["comparison"] = comparison.method
    if got[name].shape == right[name].shape and right[name].dtype.kind == got[name].dtype.kind == "f":
        facts["metrics"] = metrics_of(name, got[name], right[name], comparison.method == "top-k")
    try:
        explanation, symptoms = _fault(name, Task(lead, comparison, got, right, context), members)
    except CannotTell as error:
        return OutputResult(status="unjudged", **_explanation(name, lead, str(error)), **facts)
    if explanation is None:
        return OutputResult(status="pass", **facts)
    return OutputResult(status="mismatch", symptoms=[*symptoms] or ["values"], **explanation, **facts)


def with_own_tolerance(context: Context, comparison: Comparison) -> Context:
    """Return the context with the comparison's own `rtol` and `atol`, if it sets either."""
    if (comparison.rtol, comparison.atol) == (None, None):
        return context
    return replace(context, user=UserTolerance(comparison.rtol, comparison.atol))


def _explanation(name: str, owner: str, detail: str) -> dict[str, Any]:
    """Give the detail to the output `owner`. Any other output of the group only refers to that one."""
    return {"detail": detail} if name == owner else explained_by(owner)


def _fault(name: str, task: Task, members: list[str]) -> tuple[dict[str, Any] | None, list[Symptom]]:
    """Return the fields that explain the group's fault, if it has one, and this output's own symptoms."""
    got, right, method = task.actual, task.expected, task.comparison.method
    if absent := [each for each in members if each not in right]:
        raise CannotTell(f"is judged with '{absent[0]}', which the reference lacks")
    faults = {each: _form_fault(got.get(each), right[each], method in ANY_LENGTH) for each in members}
    for each in (name, *members):
        if fault := faults[each]:
            return _explanation(name, each, fault[1]), [fault[0]] if each == name else []
    symptoms = value_symptoms(got[name], right[name]) if got[name].size and right[name].size else []
    if "all-zeros" in symptoms and not right[name].any():
        symptoms.remove("all-zeros")
    try:
        words = held_to_noise(TASKS[method], task) if right[task.lead].size or method in ANY_LENGTH else None
    except CannotTell:
        # An output that is all one value is wrong even if the method has nothing to match.
        if not {"all-zeros", "constant"} & set(symptoms):
            raise
        words = "has nothing to match"
    if words is not None and {"all-zeros", "constant"} & set(symptoms):
        detail = f"is {got[name].flat[0]!s} everywhere" + (f", and {words}" if name == task.lead else "")
        return {"detail": detail}, symptoms
    return None if words is None else _explanation(name, task.lead, words), symptoms


def _form_fault(actual: Tensor | None, expected: Tensor, any_length: bool) -> tuple[Symptom, str] | None:
    """Return the symptom and detail of a fault that fails every method, such as a wrong shape or a NaN."""
    if actual is None:
        return "missing", "is missing"
    if actual.shape != expected.shape and not any_length:
        return "shape", f"has shape {describe_shape(actual.shape)}, not {describe_shape(expected.shape)}"
    if actual.size and expected.size and (actual.dtype.kind == "U") != (expected.dtype.kind == "U"):
        return "dtype", f"has dtype {actual.dtype}, not {expected.dtype}"
    for symptom, test in NON_FINITE.items() if actual.dtype.kind == "f" else ():
        if any_length or expected.dtype.kind != "f":
            is_new = any(test(each).any() for each in blocks(actual))
            is_new = is_new and not (expected.dtype.kind == "f" and test(expected).any())
        else:
            is_new = any(
                (test(a) != test(b)).any() for a, b in zip(blocks(actual), blocks(expected), strict=True)
            )
        if is_new:
            return (
                symptom,
                f"has {'NaN' if symptom == 'nan' else 'infinities'} in other places than the reference",
            )
    return None
