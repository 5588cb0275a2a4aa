"""Compares one output with its reference element by element, and describes what is wrong."""

from __future__ import annotations

from typing import Any

import numpy as np

from harness.domain.case import Tensor, describe_shape
from harness.domain.results import AppliedTolerance, Observation, OutputResult
from harness.domain.symptoms import Symptom
from harness.judge.elements import Difference, compare_exactly, compare_floats
from harness.judge.symptoms import value_symptoms, wrong_region
from harness.judge.tolerance import Context, tolerance_for

PLAIN_API = Observation()


def judge_output(
    name: str, actual: Tensor, expected: Tensor, context: Context, api: Observation = PLAIN_API
) -> OutputResult:
    """Return the verdict on one tensor. `api` says which conventions of the framework are not faults."""
    if actual.size == expected.size and is_padded(actual, expected.ndim, api.min_rank):
        actual = actual.reshape(expected.shape)
    facts: dict[str, Any] = {"name": name, "shape": list(actual.shape), "dtype": actual.dtype.name}
    if faults := _form_faults(actual, expected, api.keeps_dtypes):
        return OutputResult(
            status="mismatch", symptoms=list(faults), detail="; ".join(faults.values()), **facts
        )
    if expected.dtype.kind in "fc":
        tolerance = tolerance_for(expected, context)
        difference = compare_floats(actual, expected, tolerance)
        facts["tolerance"] = AppliedTolerance(
            rtol=tolerance.rtol, atol=tolerance.atol, stray_factor=tolerance.stray_factor
        )
    else:
        difference = compare_exactly(actual, expected)
    facts["max_abs_error"] = difference.max_abs_error
    if difference.verdict == "agrees":
        return OutputResult(status="pass", wrong_elements=0, **facts)
    facts["wrong_elements"] = int(difference.wrong.sum())
    symptoms = value_symptoms(actual, expected, difference.wrong)
    if doubt := _doubt(difference, actual, symptoms, context):
        return OutputResult(status="unjudged", detail=doubt, **facts)
    region = None if {"all-zeros", "constant"} & set(symptoms) else wrong_region(difference.wrong)
    return OutputResult(
        status="mismatch",
        symptoms=[*symptoms, *(["region"] if region else [])] or ["values"],
        region=region,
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


def _doubt(difference: Difference, actual: Tensor, symptoms: list[Symptom], context: Context) -> str | None:
    """Return the reason that the difference can't be told from rounding, or None if it can."""
    if difference.verdict == "near-zero":
        return "is too near zero to tell a fault from rounding; set a `tolerance`"
    if difference.verdict != "maybe-rounding":
        return None
    # Rounding does not turn values into zeros, or make them all equal.
    is_zeroed = difference.wrong.any() and not np.any(actual, where=difference.wrong)
    if not symptoms and not is_zeroed:
        return (
            f"differs by up to {difference.max_abs_error:.3g}, which may be rounding at {context.precision} "
            "or a small fault; run it at f32, or set a `tolerance`"
        )
    return None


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
