"""Other inputs of the same kind, to see an output that ignores its input."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from harness.cases.generate import BLOCK, random_for
from harness.domain.case import Tensor

PARAMETER_SIZE = 8
"""Up to this size, a vector beside a larger input is taken for a parameter: scales, a region, a shape."""


def names_to_vary(inputs: Mapping[str, Tensor]) -> list[str]:
    """The inputs that look like data."""
    floats = [name for name, t in inputs.items() if t.dtype.kind == "f" and t.size]
    integers = [name for name, t in inputs.items() if t.dtype.kind in "iu" and t.size and t.min() < t.max()]
    large = [
        name for name in floats + integers if inputs[name].ndim > 1 or inputs[name].size > PARAMETER_SIZE
    ]
    # A table of image sizes has two axes, and is a parameter all the same.
    largest = max((inputs[name].size for name in large), default=0)
    return (
        [name for name in large if inputs[name].size > PARAMETER_SIZE or largest < 1000] or floats or integers
    )


def varied(name: str, tensor: Tensor) -> Tensor:
    """Other values in the same range."""
    flat, random = tensor.reshape(-1), random_for(1, name)
    other = np.empty_like(flat, subok=False)
    for start in range(0, flat.size, BLOCK):
        # From nearby, since reads from all over a large tensor are slow.
        block, near = flat[start : start + BLOCK], flat[max(0, start - BLOCK) : start + BLOCK]
        first, second = (near[random.randint(near.size, size=block.size)] for _ in range(2))
        with np.errstate(all="ignore"):
            if tensor.dtype.kind == "f":
                first = first * 0.75 + second * 0.25
                if np.allclose(first, block, rtol=1e-3, atol=0):
                    first = first * 0.5 + random.random_sample(block.size)
            other[start : start + BLOCK] = first
    return other.reshape(tensor.shape)
