"""Read ONNX's `.pb` tensors, singly or as a folder of test data."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from harness.cases.files import check_file, damaged
from harness.cases.formats.onnx_types import CARRIED_TYPES, proto
from harness.cases.tensors.common import UNNAMED, Tensors, check_size
from harness.domain.case import Tensor
from harness.errors import BadInput

TYPED_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "int32": "int32_data",
}
TYPED_FIELDS |= dict.fromkeys(("int8", "uint8", "int16", "uint16", "bool"), "int32_data")


def read_protobuf(path: Path) -> list[Tensors]:
    """Return the tensor in a `.pb` file, as one set."""
    name, tensor = _read(path)
    return [{name or UNNAMED: tensor}]


def read_test_data(folder: Path, role: str, names: list[str]) -> Tensors:
    """Read the inputs or the outputs in a folder of ONNX test data.

    `input_N.pb` is the model's Nth input, unless the name inside it is one of `names`.
    """
    stem = "input" if role == "inputs" else "output"
    numbered = {int(m[1]): p for p in folder.iterdir() if (m := re.fullmatch(rf"{stem}_(\d+)\.pb", p.name))}
    if not numbered:
        raise BadInput(
            f"the folder {folder} has no {stem}_0.pb", "Name a file, or a folder of ONNX test data."
        )
    tensors = {}
    for position, path in sorted(numbered.items()):
        check_file(path, f"the {role} file")
        name, tensor = _read(path)
        is_known = name in names or position >= len(names)
        tensors[(name or f"arr_{position}") if is_known else names[position]] = tensor
    return tensors


def _read(path: Path) -> tuple[str, Tensor]:
    check_size(path, path.stat().st_size)
    try:
        message = proto.TensorProto.FromString(path.read_bytes())
        if message.data_location == proto.TensorProto.EXTERNAL:
            raise BadInput(f"{path} keeps its values in another file", "Save it with the values inside.")
        tensor = _values(message)
    except (DecodeError, ValueError, TypeError, KeyError, MemoryError, OverflowError):
        raise damaged(path, "an ONNX tensor") from None
    if message.data_type == proto.TensorProto.BFLOAT16:
        return message.name, tensor.astype(np.float32)
    return message.name, tensor.astype(str) if tensor.dtype.kind == "O" else tensor


def _values(message: proto.TensorProto) -> Tensor:
    """Convert a TensorProto to an array.

    The common encodings are decoded by hand, because `numpy_helper.to_array` needs `import onnx`, which adds
    far more than 10% to the CPU time of a small run.
    """
    dtype, shape = CARRIED_TYPES.get(message.data_type), tuple(message.dims)
    if message.data_type == proto.TensorProto.STRING:
        return np.array([text.decode() for text in message.string_data], str).reshape(shape)
    if dtype is not None and message.HasField("raw_data"):
        return np.frombuffer(message.raw_data, dtype.newbyteorder("<")).reshape(shape)
    if dtype is not None and (field := TYPED_FIELDS.get(dtype.name)):
        return np.array(getattr(message, field), dtype).reshape(shape)
    from onnx.numpy_helper import to_array

    return to_array(message)
