"""The types, limits and conversions that the tensor readers share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness.domain.case import Tensor, TensorSpec
from harness.errors import BadInput

Tensors = dict[str, Tensor]
Values = dict[str, Any]
"""These are tensors by name. A sequence may also be a list, a map a dict, and an empty optional None."""
SpecFinder = Callable[[str], TensorSpec | None]
"""Given a name in a file, this returns the sequence, map or optional that it stands for, if any."""
MAX_TENSOR_BYTES = 4 << 30
UNNAMED = "arr_0"
"""`numpy.savez` gives this name to the first array that has none."""
HOW_TO_SAVE = "Save plain arrays by name: numpy.savez(FILE, name=array)."


class Untyped(np.ndarray[Any, np.dtype[Any]]):
    """An array of numbers that were read from text, and so may be cast to whatever dtype the model takes."""


def by_position(tensors: list[Tensor]) -> Tensors:
    """Name tensors `arr_0`, `arr_1` and so on, as `numpy.savez` does."""
    return {f"arr_{position}": tensor for position, tensor in enumerate(tensors)}


def check_size(path: Path, size: int, limit: int = MAX_TENSOR_BYTES) -> None:
    """Raise BadInput if `size`, in bytes, is past the limit."""
    if size > limit:
        raise BadInput(
            f"{path} holds {size >> 20} MiB, past the limit of {limit >> 20} MiB", "Use a smaller batch."
        )
