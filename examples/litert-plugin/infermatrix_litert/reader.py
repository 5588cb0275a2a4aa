"""Reads the signature of a `.tflite` model on the host, with the format's schema and without LiteRT."""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from infermatrix.plugin import BadInput, Model, TensorSpec
from infermatrix_litert import TFLITE

NUMERIC_TYPES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT32 FLOAT64 COMPLEX64"
DTYPES = {getattr(tflite.TensorType, name): np.dtype(name.lower()) for name in NUMERIC_TYPES.split()}


def read_tflite(path: Path) -> Model:
    """Return the inputs and outputs of the model's first subgraph, or raise BadInput."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if not tflite.Model.ModelBufferHasIdentifier(content, 0):
                raise ValueError("the file identifier is not TFL3")
            return _read(path, tflite.Model.GetRootAs(content), len(content))
    except (struct.error, AttributeError, IndexError, TypeError, ValueError):
        raise BadInput(f"{path} is not a whole .tflite model", "Download or convert it again.") from None


def _read(path: Path, model: Any, file_size: int) -> Model:
    # A large model keeps its weights after the graph, so a file that was cut short can still be parsed.
    if any(each.Offset() + each.Size() > file_size for each in _items(model, "Buffers")):
        raise ValueError("a buffer ends past the end of the file")
    graph = model.Subgraphs(0)
    tensors = _items(graph, "Tensors")
    # The tolerance follows the precision, and XNNPACK rounds quantised values in a way of its own.
    is_quantised = any(each.Quantization() and each.Quantization().ScaleLength() for each in tensors)

    def spec(index: int) -> TensorSpec:
        tensor = tensors[index]
        lengths = _items(tensor, "ShapeSignature") or _items(tensor, "Shape")
        shape = tuple(None if length < 0 else length for length in lengths)
        name, dtype = tensor.Name().decode(), DTYPES.get(tensor.Type())
        return TensorSpec(name, dtype, shape, precision="int8" if is_quantised else "f32")

    inputs, outputs = (tuple(map(spec, _items(graph, field))) for field in ("Inputs", "Outputs"))
    return Model(path, TFLITE, inputs, outputs, node_count=graph.OperatorsLength())


def _items(table: Any, field: str) -> list[Any]:
    """Return the items of a FlatBuffers vector."""
    return [getattr(table, field)(position) for position in range(getattr(table, f"{field}Length")())]
