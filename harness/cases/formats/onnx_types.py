"""ONNX's protobuf classes (`proto`), and the numpy dtype of each element type that has one.

The classes are loaded without the rest of the `onnx` package. That is worth doing by hand, because `import
onnx` adds far more than 10% to the CPU time of a small run.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

__all__ = ["CARRIED_TYPES", "proto"]
PROTO_MODULE = "onnx.onnx_ml_pb2"


def _load() -> ModuleType:
    """Load ONNX's generated protobuf module alone, or return `onnx` if it is already imported."""
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    path = Path(package.origin).with_name("onnx_ml_pb2.py") if package and package.origin else None
    spec = importlib.util.spec_from_file_location(PROTO_MODULE, path) if path and path.is_file() else None
    if spec is None or spec.loader is None:
        return importlib.import_module("onnx")
    # Protobuf keeps one class for each message, so a later `import onnx` gets these same ones.
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as proto
else:
    proto = _load()

DTYPE_CODES = {"BOOL": "?", "STRING": "U", "FLOAT16": "f2", "FLOAT": "f4", "DOUBLE": "f8"}
DTYPE_CODES |= {"COMPLEX64": "c8", "COMPLEX128": "c16"}
DTYPE_CODES |= {
    f"{sign}INT{8 * size}": f"{code}{size}" for sign, code in (("", "i"), ("U", "u")) for size in (1, 2, 4, 8)
}
CARRIED_TYPES: dict[int, np.dtype[Any]] = {
    getattr(proto.TensorProto, name): np.dtype(code) for name, code in DTYPE_CODES.items()
}
