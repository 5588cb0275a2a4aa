"""Detects the symptoms in a wrong tensor's values. `harness/domain/symptoms.py` lists every symptom."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from harness.domain.case import Tensor
from harness.domain.symptoms import Symptom
from harness.judge.tolerance import CHUNK

MAX_RUNS = 3
NON_FINITE: dict[Symptom, np.ufunc] = {"nan": np.isnan, "inf": np.isinf}


def value_symptoms(actual: Tensor, expected: Tensor, wrong: NDArray[np.bool_] | None = None) -> list[Symptom]:
    """Return the symptoms that the values show. NaN and infinities count only where `wrong` is True."""
    symptoms: list[Symptom] = []
    if actual.dtype.kind in "fc" and wrong is not None:
        for symptom, test in NON_FINITE.items():
            pairs = zip(blocks(actual), blocks(wrong), strict=True)
            symptoms += [symptom] if any((test(values) & marks).any() for values, marks in pairs) else []
    if actual.dtype.kind != "U" and not actual.any():
        symptoms.append("all-zeros")
    elif actual.size > 1 and _is_constant(actual) and not _is_constant(expected):
        symptoms.append("constant")
    return symptoms


def blocks(tensor: Tensor) -> Iterator[Tensor]:
    """Yield the flattened tensor in pieces, so that no working copy is as large as the tensor."""
    flat = tensor.reshape(-1)
    return (flat[start : start + CHUNK] for start in range(0, flat.size, CHUNK))


def _is_constant(tensor: Tensor) -> bool:
    return all((block == tensor.flat[0]).all() for block in blocks(tensor))


def wrong_region(wrong: NDArray[np.bool_]) -> str | None:
    """Describe the wrong elements as a slice, or as all but a slice. Return None if they are scattered."""
    if wrong.all() or not wrong.any():
        return None
    if inside := _enclosing_slice(wrong, least_fill=0.5):
        return inside
    outside = _enclosing_slice(~wrong, least_fill=1.0)
    return f"all but {outside}" if outside and wrong.mean() < 0.95 else None


def _enclosing_slice(mask: NDArray[np.bool_], least_fill: float) -> str | None:
    """Return a slice around the True elements, if they fill at least the share `least_fill` of it."""
    parts, volume = [], 1
    for axis, length in enumerate(mask.shape):
        marked = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        breaks = np.flatnonzero(np.diff(marked) > 1) + 1
        if len(breaks) >= MAX_RUNS:
            marked, breaks = np.arange(marked[0], marked[-1] + 1), breaks[:0]
        runs = (
            f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else str(run[0]) for run in np.split(marked, breaks)
        )
        parts.append(":" if len(marked) == length else " and ".join(runs))
        volume *= len(marked)
    marked_count = int(mask.sum())
    is_scattered = marked_count <= MAX_RUNS and any(" and " in part for part in parts)
    is_tidy = volume <= 0.9 * mask.size and marked_count >= least_fill * volume and not is_scattered
    return f"[{', '.join(parts)}]" if is_tidy else None
