"""What the readers share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from harness.domain.case import Tensor
from harness.errors import BadInput

Tensors = dict[str, Tensor]
MAX_TENSOR_BYTES = 4 << 30
UNNAMED = "arr_0"
"""What `numpy.savez` calls an array that was given no name."""
HOW_TO_SAVE = "Save plain arrays by name: numpy.savez(FILE, name=array)."


class Untyped(np.ndarray[Any, np.dtype[Any]]):
    """Numbers from text, which take whatever type the model has."""


def by_position(tensors: list[Tensor]) -> Tensors:
    return {f"arr_{position}": tensor for position, tensor in enumerate(tensors)}


def check_size(path: Path, size: int, limit: int = MAX_TENSOR_BYTES) -> None:
    if size > limit:
        raise BadInput(
            f"{path} holds {size >> 20} MiB, past the limit of {limit >> 20} MiB", "Use a smaller batch."
        )


def from_bfloat16(bits: Tensor) -> Tensor:
    """numpy has no such type, and float32 holds every value of it."""
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
