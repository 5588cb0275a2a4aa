"""Read ONNX's `.pb` tensors, sequences, maps and optionals, singly or as a folder of test data."""

from __future__ import annotations

import importlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from harness.cases.files import check_file, damaged
from harness.cases.formats.onnx_types import CARRIED_TYPES, proto
from harness.cases.tensors.common import UNNAMED, SpecFinder, Values, check_size
from harness.domain.case import Tensor, TensorSpec
from harness.errors import BadInput
from harness.worker.values import from_bfloat16

TYPED_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "int32": "int32_data",
}
TYPED_FIELDS |= dict.fromkeys(("int8", "uint8", "int16", "uint16", "bool"), "int32_data")


def read_protobuf(path: Path, container: SpecFinder = lambda name: None) -> list[Values]:
    """Return the value in a `.pb` file, as one set."""
    name, value = _read(path, container(UNNAMED))
    return [{name or UNNAMED: value}]


def read_test_data(folder: Path, role: str, specs: Sequence[TensorSpec]) -> Values:
    """Read the inputs or the outputs in a folder of ONNX test data.

    `input_N.pb` is the Nth of `specs`, unless the name inside it is that of another.
    """
    stem = "input" if role == "inputs" else "output"
    numbered = {int(m[1]): p for p in folder.iterdir() if (m := re.fullmatch(rf"{stem}_(\d+)\.pb", p.name))}
    if not numbered:
        raise BadInput(
            f"the folder {folder} has no {stem}_0.pb", "Name a file, or a folder of ONNX test data."
        )
    values, names = {}, [spec.name for spec in specs]
    for position, path in sorted(numbered.items()):
        check_file(path, f"the {role} file")
        name, value = _read(path, specs[position] if position < len(specs) else None)
        is_known = name in names or position >= len(names)
        values[(name or f"arr_{position}") if is_known else names[position]] = value
    return values


def _read(path: Path, spec: TensorSpec | None) -> tuple[str, Any]:
    """Return the name and the value in a file. A file does not say which message it holds, so `spec` does."""
    check_size(path, path.stat().st_size)
    kind = spec.containers[0] if spec and spec.containers else "tensor"
    try:
        # The other messages need `import onnx`, which a case of plain tensors does without.
        messages = proto if kind == "tensor" else importlib.import_module("onnx")
        message = getattr(messages, f"{kind.capitalize()}Proto").FromString(path.read_bytes())
        return message.name, _value(message, path)
    except (DecodeError, ValueError, TypeError, KeyError, MemoryError, OverflowError):
        raise damaged(path, f"an ONNX {kind}") from None


def _value(message: Any, path: Path) -> Any:
    """Convert a message to an array, a list, a dict or, for an empty optional, None."""
    kind = message.DESCRIPTOR.name
    if kind == "TensorProto":
        return _tensor(message, path)
    # The bytes of one message often parse as another, and leave fields that it does not have.
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise ValueError("another kind of message")
    if kind == "MapProto":
        keys = [key.decode() for key in message.string_keys] or list(message.keys)
        return dict(zip(keys, (each.item() for each in _value(message.values, path)), strict=True))
    parts = [value for field, value in message.ListFields() if field.message_type is not None]
    if kind == "OptionalProto":
        return _value(parts[0], path) if parts else None
    return [_value(each, path) for part in parts for each in part]


def _tensor(message: proto.TensorProto, path: Path) -> Tensor:
    if message.data_location == proto.TensorProto.EXTERNAL:
        raise BadInput(f"{path} keeps its values in another file", "Save it with the values inside.")
    if message.data_type == proto.TensorProto.BFLOAT16:
        bits = np.frombuffer(message.raw_data, "<u2") if message.raw_data else np.array(message.int32_data)
        widened: Tensor = from_bfloat16(bits).reshape(tuple(message.dims))
        return widened
    tensor = _values(message)
    return tensor.astype(str) if tensor.dtype.kind == "O" else tensor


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
