"""Tells rounding from a fault below f32, by measuring how much rounding the inputs changes the outputs.

Attention, a sine or a top-k can turn one rounding error into a large one. No fixed tolerance allows for that.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.domain.case import Tensor, open_tensor
from harness.domain.job import Outputs
from harness.domain.results import OutputResult
from harness.domain.status import Precision
from harness.judge.symptoms import blocks
from harness.judge.tolerance import Context, depth_of, measure

UNIT_ROUNDOFF: dict[Precision, float] = {"tf32": 2.0**-11, "f16": 2.0**-11, "bf16": 2.0**-8, "int8": 2.0**-8}
SLACK = 3.0
FEW_FLIPS = 0.02
SMALL_SPREAD = 0.03


@dataclass(frozen=True)
class RoundingProbe:
    """The same release's outputs on the CPU with its safest settings.

    `plain` is for the real inputs, and `shaken` is for the inputs with noise added.
    """

    plain: Outputs
    shaken: Outputs


def shake(tensor: Tensor, context: Context) -> Tensor:
    """Return the tensor with relative noise of the size of a rounding error.

    The noise stands in for the rounding in every layer, so a deeper graph gets more of it.
    """
    size = UNIT_ROUNDOFF[context.precision] * (1 + 3 * depth_of(context.node_count))
    random, shaken = np.random.RandomState(0), np.empty(tensor.shape, tensor.dtype)
    for source, target in zip(blocks(tensor), blocks(shaken), strict=True):
        target[:] = source * (1 + size * random.standard_normal(source.size))
    return shaken


def with_probe(
    result: OutputResult, actual_file: Path, plain_file: Path, shaken: Path | None, precision: Precision
) -> OutputResult:
    """Revise the result of an output that is wrong at `precision`, though the probe's plain run was right."""
    actual, plain = open_tensor(actual_file), open_tensor(plain_file)
    is_float = plain.dtype.kind == "f"
    if set(result.symptoms) - {"values", "region"} or actual.size != plain.size or plain.dtype.kind in "Uc":
        return result
    spread, worst = _errors(actual, plain)
    # Release the mapping, so that only two tensors are in memory at once.
    del actual
    usual_spread, usual_worst = _errors(open_tensor(shaken), plain) if shaken is not None else (0.0, 0.0)
    is_explained = spread <= SLACK * usual_spread and (worst <= SLACK * usual_worst or not is_float)
    if is_explained and is_float and spread < SMALL_SPREAD:
        cleared: dict[str, object] = {"symptoms": [], "region": None, "wrong_elements": 0}
        detail = f"is outside the default tolerance, but rounding at {precision} explains that"
        return result.model_copy(update={"status": "pass", "detail": detail, **cleared})
    if is_explained or (not is_float and (result.wrong_elements or 0) <= FEW_FLIPS * plain.size):
        detail = f"{result.detail}, which rounding at {precision} can explain; run it at f32"
        update = {"status": "unjudged", "symptoms": [], "detail": detail}
        return result.model_copy(update=update) if result.status == "mismatch" else result
    if result.status == "mismatch":
        return result.model_copy(
            update={"detail": f"{result.detail}, more than rounding at {precision} explains"}
        )
    return result


def _errors(other: Tensor, plain: Tensor) -> tuple[float, float]:
    """Return the RMS and the largest error, each relative to the element's size plus the tensor's scale."""
    if other.size != plain.size:
        return 0.0, 0.0
    other = other.reshape(plain.shape)
    if plain.dtype.kind != "f":
        return float(np.mean(other != plain)) ** 0.5, 1.0
    scale, squares, worst = min(measure(plain)[0], 1.0), 0.0, 0.0
    for ours, theirs in zip(blocks(other), blocks(plain), strict=True):
        with np.errstate(all="ignore"):
            errors = np.abs(ours - theirs.astype(np.float64)) / (np.abs(theirs) + np.float64(scale))
        errors = np.where(np.isfinite(errors), errors, 0)
        squares, worst = squares + float(np.square(errors).sum()), max(worst, float(errors.max()))
    return (squares / max(1, plain.size)) ** 0.5, worst
