"""Compares the values of one output with its reference, and describes what is wrong."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from harness.domain.case import Tensor, describe_shape, open_tensor
from harness.domain.results import AppliedTolerance, Observation, OutputResult
from harness.domain.status import Status, coarsest
from harness.domain.symptoms import Symptom
from harness.judge.assessment import MOST_ERROR, assess
from harness.judge.elements import Difference, compare_exactly, compare_floats
from harness.judge.metrics import metrics_of, reported
from harness.judge.noise import F32_NOISE
from harness.judge.symptoms import value_symptoms, wrong_region
from harness.judge.tolerance import BANDS, LEAST_FOR_SPREAD, Context, Tolerance, measure, tolerance_for

PLAIN_API = Observation()
BYTES = (np.int8, np.uint8)
FEW_TIPS, MANY_TIPS = 0.02, 0.1
"""Rounding may tip the first share of an output's labels unseen, and no more than the second ever passes."""
ADVICE = "run it at f32, or set a `tolerance`"
NEAR_ZERO = "is too near zero to tell a fault from rounding; set a `tolerance`"
TOO_FLAT = "varies too little for its size to tell a fault from rounding; set a `tolerance`"


def judge_output(
    name: str, actual: Tensor, expected: Tensor, context: Context, api: Observation = PLAIN_API
) -> OutputResult:
    """Return the verdict on one tensor. `api` says which conventions of the framework are not faults."""
    if actual.size == expected.size and is_padded(actual, expected.ndim, api.min_rank):
        actual = actual.reshape(expected.shape)
    facts: dict[str, Any] = {"name": name, "shape": list(actual.shape), "dtype": actual.dtype.name}
    if faults := _form_faults(actual, expected, api.keeps_dtypes):
        return _judge_form(faults, actual.ndim == expected.ndim, context, facts)
    if expected.dtype.kind == "f":
        facts["metrics"] = metrics_of(name, actual, expected)
    if expected.dtype == np.float16:
        context = replace(context, precision=coarsest(context.precision, "f16"))
    is_rounded = context.precision != "f32" and not context.has_user_tolerance and expected.dtype.kind != "c"
    if expected.dtype.kind in "fc":
        # Any run that is as near as an f32 run must be is right, and needs no measurement of the noise.
        tolerance = tolerance_for(expected, context, "f32" if is_rounded else None)
        difference = compare_floats(actual, expected, tolerance)
        facts["tolerance"] = AppliedTolerance(
            rtol=tolerance.rtol, atol=tolerance.atol, stray_factor=tolerance.stray_factor
        )
    else:
        difference = compare_exactly(actual, expected)
    facts["max_abs_error"] = difference.max_abs_error
    if difference.verdict == "agrees":
        error = facts.get("metrics", {}).get("relative_error")
        if not context.has_user_tolerance and hides_in_offset(expected, error, difference):
            return OutputResult(status="unjudged", detail=TOO_FLAT, **facts)
        return OutputResult(status="pass", wrong_elements=0, **facts)
    if difference.verdict == "near-zero":
        facts["wrong_elements"] = int(difference.wrong.sum())
        return OutputResult(status="unjudged", detail=NEAR_ZERO, **facts)
    is_quantity = expected.dtype.kind == "f" or (context.precision == "int8" and expected.dtype in BYTES)
    if is_rounded and is_quantity:
        return _judge_rounded(actual, expected, context, difference, facts)
    if (
        is_rounded
        and expected.dtype.kind in "biu"
        and (tipped := _tipped(difference, expected, name, context))
    ):
        wrong_elements = 0 if tipped[0] == "pass" else int(difference.wrong.sum())
        return OutputResult(status=tipped[0], detail=tipped[1], wrong_elements=wrong_elements, **facts)
    result = _mismatch(actual, expected, difference, facts)
    if is_rounded and expected.dtype.kind in "biu" and set(result.symptoms) <= {"values", "region"}:
        detail = f"{result.detail}, more than rounding at {context.precision} explains"
        return result.model_copy(update={"detail": detail})
    return result


def _judge_form(
    faults: dict[Symptom, str], same_rank: bool, context: Context, facts: dict[str, Any]
) -> OutputResult:
    """Return the verdict on an output whose shape or dtype differs."""
    detail = "; ".join(faults.values())
    if list(faults) == ["shape"] and same_rank and _rounding_moves_shape(facts["name"], context):
        detail += f", and rounding at {context.precision} changes its shape too; run it at f32"
        return OutputResult(status="unjudged", detail=detail, **facts)
    return OutputResult(status="mismatch", symptoms=list(faults), detail=detail, **facts)


def _judge_rounded(
    actual: Tensor, expected: Tensor, context: Context, difference: Difference, facts: dict[str, Any]
) -> OutputResult:
    """Return the verdict on an output below f32 that is outside the tolerance of f32."""
    band = tolerance_for(expected, context)
    if difference.non_finite:
        return _mismatch(actual, expected, compare_floats(actual, expected, band), facts)
    # What is left of a cancellation is as large as the rounding of the terms, however small it should be.
    is_faint = (difference.max_abs_error or 0) <= band.noise and expected.dtype.kind == "f"
    if is_faint and not expected.any():
        return OutputResult(status="pass", wrong_elements=0, **facts)
    found = assess(facts["name"], actual, expected, context)
    facts["tolerance"] = AppliedTolerance(rtol=0, atol=found.element_limit, limits=found.limits)
    if found.noise is not None:
        facts["metrics"] = {**facts.get("metrics", {}), "noise": reported(found.noise)}
    if found.status == "pass":
        detail = f"is within the noise: {found.reason}" if found.noise else None
        return OutputResult(status="pass", wrong_elements=0, detail=detail, **facts)
    difference = compare_floats(actual, expected, Tolerance(0, found.element_limit))
    facts["wrong_elements"] = int(difference.wrong.sum())
    symptoms = value_symptoms(actual, expected)
    if found.noise is None and is_faint and measure(expected)[1] <= band.noise:
        return OutputResult(status="unjudged", detail=NEAR_ZERO, **facts)
    if found.status == "unjudged" and not symptoms:
        return OutputResult(status="unjudged", detail=f"{found.reason}; {ADVICE}", **facts)
    region = None if symptoms else found.region or wrong_region(difference.wrong)
    return OutputResult(
        status="mismatch",
        symptoms=[*symptoms] or ["region" if region else "values"],
        region=region,
        detail=_describe(difference, actual, symptoms, None) if symptoms else found.reason,
        **facts,
    )


def _tipped(
    difference: Difference, expected: Tensor, name: str, context: Context
) -> tuple[Status, str] | None:
    """Return a status and a detail if rounding may have tipped these labels over near ties, or else None."""
    if (probes := context.probes() if context.probes else None) is None:
        return None
    runs = probes.tensors(name, probes.dithered, expected.shape)
    plain = probes.tensors(name, [probes.plain], expected.shape)
    if not runs or not plain:
        return None
    unsteady = np.logical_or.reduce([run != plain[0] for run in runs])
    wrong, usual = int(difference.wrong.sum()), max(int((run != plain[0]).sum()) for run in runs)
    # If the probe's plain run has the same wrong labels, rounding is not the cause of them.
    if (difference.wrong & ~unsteady & (plain[0] != expected)).sum() > wrong / 2:
        return None
    words = f"differs in {wrong} of {expected.size} values, and rounding at {context.precision} tips {usual}"
    if (
        wrong <= min(2 * usual, MANY_TIPS * expected.size)
        and (difference.wrong & unsteady).sum() >= wrong / 2
    ):
        return "pass", words
    return (
        ("unjudged", f"{words}; run it at f32") if wrong <= max(3 * usual, FEW_TIPS * expected.size) else None
    )


def _rounding_moves_shape(name: str, context: Context) -> bool:
    """Return whether healthy runs give the output several shapes, as with the length of speech."""
    probes = context.probes() if context.probes and context.precision != "f32" else None
    runs = (probes.plain, *probes.dithered) if probes else ()
    return len({open_tensor(path).shape for run in runs if (path := run.get(name))}) > 1


def hides_in_offset(expected: Tensor, relative_error: float | None, difference: Difference) -> bool:
    """Return whether an error that is small beside the values is as large as the differences among them."""
    if relative_error is None or relative_error < MOST_ERROR or expected.size < LEAST_FOR_SPREAD:
        return False
    spread = (difference.max_abs_error or 0) / relative_error
    return bool(spread > max(F32_NOISE * measure(expected)[1] / 4, BANDS["f32"].noise))


def _mismatch(
    actual: Tensor, expected: Tensor, difference: Difference, facts: dict[str, Any]
) -> OutputResult:
    symptoms = value_symptoms(actual, expected, difference.wrong)
    region = None if {"all-zeros", "constant"} & set(symptoms) else wrong_region(difference.wrong)
    return OutputResult(
        status="mismatch",
        symptoms=[*symptoms, *(["region"] if region else [])] or ["values"],
        region=region,
        wrong_elements=int(difference.wrong.sum()),
        detail=_describe(difference, actual, symptoms, region),
        **facts,
    )


def explained_by(other: str) -> dict[str, Any]:
    """Return the fields of an `OutputResult` whose verdict is explained by that of the output `other`."""
    return {"detail": f"goes with '{other}'", "goes_with": other}


def is_padded(tensor: Tensor, true_rank: int, min_rank: int) -> bool:
    """Return whether the tensor is a scalar or a vector to which the framework's API has added axes."""
    return true_rank < tensor.ndim <= min_rank and tensor.size in tensor.shape


def _form_faults(actual: Tensor, expected: Tensor, keeps_dtypes: bool) -> dict[Symptom, str]:
    """Return a description of each difference in shape or dtype."""
    faults: dict[Symptom, str] = {}
    if actual.shape != expected.shape:
        faults["shape"] = f"has shape {describe_shape(actual.shape)}, not {describe_shape(expected.shape)}"
    kinds = {actual.dtype.kind, expected.dtype.kind}
    if actual.dtype != expected.dtype and kinds != {"U"} and (keeps_dtypes or not kinds <= set("biuf")):
        faults["dtype"] = f"has dtype {actual.dtype}, not {expected.dtype}"
    return faults


def _describe(difference: Difference, actual: Tensor, symptoms: list[Symptom], region: str | None) -> str:
    if "all-zeros" in symptoms:
        return "is all zeros"
    if "constant" in symptoms:
        return f"is {actual.flat[0]!s} everywhere"
    words = f"has {np.count_nonzero(difference.wrong)} of {actual.size} values wrong"
    if difference.max_abs_error:
        words += f", by up to {difference.max_abs_error:.3g}"
    if non_finite := [word for word in ("NaN", "inf") if word.lower() in symptoms]:
        words += ", with " + " and ".join(non_finite)
    return words + (f", in {region}" if region else "")
