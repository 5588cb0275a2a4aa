"""Finds the positions of an output that the model's attention mask leaves out."""

from __future__ import annotations

import re

import numpy as np

from harness.domain.case import Case, Tensor, open_tensor

MASK_NAME = re.compile(r"(^|_)(attention|attn|input)_?mask$", re.IGNORECASE)


def attention_masks(case: Case) -> list[Tensor]:
    """Return, for each attention mask that leaves some positions out, which positions it keeps."""
    masks = (open_tensor(path) for name, path in case.inputs.items() if MASK_NAME.search(name))
    flags = (each for each in masks if each.ndim == 2 and each.dtype.kind in "biuf")
    return [each == 1 for each in flags if np.array_equal(np.unique(each), [0, 1])]


def kept_positions(masks: list[Tensor], shape: tuple[int, ...]) -> Tensor | None:
    """Return the positions that count in an output of this shape, or None if no mask clearly fits it."""
    fitting = [mask for mask in masks if mask.shape == shape[:2]]
    return np.logical_or.reduce(fitting) if fitting else None


def describe_padding(kept: Tensor) -> str:
    """Name the first few positions that a mask leaves out, as slices."""
    parts = []
    for row in np.flatnonzero(~kept.all(1)):
        places = np.flatnonzero(~kept[row])
        for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1):
            parts.append(f"[{row}, {run[0]}:{run[-1] + 1}]")
    return ", ".join(parts[:3]) + (", ..." if parts[3:] else "")
