"""ONNX's `.pb` tensors, alone or as a folder of test data."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from harness.cases.files import check_file, damaged
from harness.cases.tensors.common import UNNAMED, Tensors, check_size
from harness.domain.case import Tensor
from harness.errors import BadInput


def read_protobuf(path: Path) -> list[Tensors]:
    name, tensor = _read(path)
    return [{name or UNNAMED: tensor}]


def read_test_data(folder: Path, role: str, names: list[str]) -> Tensors:
    """`input_N.pb` is the model's Nth input, whatever name it holds."""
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
        proto = onnx.TensorProto.FromString(path.read_bytes())
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            raise BadInput(f"{path} keeps its values in another file", "Save it with the values inside.")
        tensor = onnx.numpy_helper.to_array(proto)
    except (DecodeError, ValueError, TypeError, KeyError, MemoryError):
        raise damaged(path, "an ONNX tensor") from None
    if proto.data_type == onnx.TensorProto.BFLOAT16:
        return proto.name, tensor.astype(np.float32)
    return proto.name, tensor.astype(str) if tensor.dtype.kind == "O" else tensor
