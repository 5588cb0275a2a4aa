"""The ONNX element types that numpy has."""

from __future__ import annotations

from typing import Any

import numpy as np

from harness.cases.formats.onnx_messages import proto

CODES = {"BOOL": "?", "STRING": "U", "FLOAT16": "f2", "FLOAT": "f4", "DOUBLE": "f8"}
CODES |= {"COMPLEX64": "c8", "COMPLEX128": "c16"}
CODES |= {
    f"{sign}INT{8 * size}": f"{code}{size}" for sign, code in (("", "i"), ("U", "u")) for size in (1, 2, 4, 8)
}
CARRIED_TYPES: dict[int, np.dtype[Any]] = {
    getattr(proto.TensorProto, name): np.dtype(code) for name, code in CODES.items()
}
