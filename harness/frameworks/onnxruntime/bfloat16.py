"""Passes bfloat16 tensors to and from ONNX Runtime, whose Python API converts only numpy's own types."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from infermatrix.adapter import Tensors, Unsupported
from infermatrix.values import from_bfloat16, to_bfloat16

ONE_CAST = bytes.fromhex(
    "08073a320a170a01781201792204436173742a090a02746f1810a001021201675a090a"
    "017812040a02080162090a017912040a02081042040a00100d"
)
"""A serialised model that casts a float32 tensor of any shape to bfloat16."""


class Bfloat16Bridge:
    """Makes and reads the OrtValues that hold bfloat16 tensors."""

    def __init__(self, ort: Any) -> None:
        self._ort = ort
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self._cast = ort.InferenceSession(ONE_CAST, options, ["CPUExecutionProvider"])

    def value_of(self, tensor: Any) -> Any:
        """Return a float32 array as a bfloat16 OrtValue.

        Before 1.20, only a model can make one. Its contents are then overwritten, so that every release gets
        the same bits however its own Cast rounds.
        """
        (value,) = self._cast.run_with_ort_values(["y"], self.as_values({"x": tensor}))
        bits = to_bfloat16(tensor)
        ctypes.memmove(value.data_ptr(), bits.ctypes.data, bits.nbytes)
        return value

    def as_values(self, feed: Tensors) -> dict[str, Any]:
        """Wrap every input in an OrtValue, as the only call that can return bfloat16 requires."""
        values = {}
        for name, value in feed.items():
            if isinstance(value, self._ort.OrtValue):
                values[name] = value
            elif isinstance(value, np.ndarray) and value.dtype.kind != "U":
                values[name] = self._ort.OrtValue.ortvalue_from_numpy(value)
            else:
                raise Unsupported("format", f"the Python API can't both take '{name}' and return bfloat16")
        return values


def as_array(value: Any) -> Any:
    """Return the tensor in an OrtValue as an array, which is float32 if the tensor is bfloat16."""
    if value.data_type() != "tensor(bfloat16)":
        return value.numpy()
    if value.device_name().lower() != "cpu":
        raise Unsupported("format", "the Python API can't copy a bfloat16 tensor from the device")
    bits = np.empty(value.shape(), np.uint16)
    ctypes.memmove(bits.ctypes.data, value.data_ptr(), bits.nbytes)
    return from_bfloat16(bits)
