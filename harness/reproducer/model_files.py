"""Copies of a model and its tensors, without what their maker left in them."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

import onnx
from google.protobuf.message import Message

from harness.cases.onnx_files import save_model
from harness.domain.case import Model
from harness.reproducer.privacy import Redactor

# An exporter puts stack traces and source paths in these.
REMARKS = ("doc_string", "metadata_props")
NAMES = ("name", "dim_param", "producer_name", "producer_version")
NAMED_BY_SPEC = (onnx.AttributeProto, onnx.FunctionProto)


def copy_model(model: Model, folder: Path, redactor: Redactor) -> list[Path]:
    """The model's file comes first."""
    path = folder / f"model{model.path.suffix.lower()}"
    if model.format == "onnx":
        proto = onnx.load(model.path, format="protobuf")
        _clean(proto, redactor)
        save_model(proto, path)
    else:
        path.write_bytes(redactor.masked(model.path.read_bytes()))
        for weights in model.weights:
            shutil.copyfile(weights, path.with_suffix(weights.suffix))
    return [path, *(each for each in folder.glob("model.*") if each != path)]


def write_tensors(files: Mapping[str, Path], path: Path, redactor: Redactor) -> Path:
    """By hand, since `numpy.savez` can't take every name."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in files.items():
            entry = zipfile.ZipInfo(f"{redactor.name(name)}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with file.open("rb") as source, archive.open(entry, "w", force_zip64=True) as member:
                shutil.copyfileobj(source, member)
    return path


def _clean(message: Message, redactor: Redactor) -> None:
    for field in message.DESCRIPTOR.fields:
        if field.name in REMARKS:
            message.ClearField(field.name)
        elif field.message_type is not None:
            value = getattr(message, field.name)
            is_single = isinstance(value, Message)
            for each in ([value] if message.HasField(field.name) else []) if is_single else value:
                _clean(each, redactor)
        elif field.name in ("input", "output"):
            names = getattr(message, field.name)
            names[:] = list(map(redactor.name, names))
        elif field.name in NAMES and not isinstance(message, NAMED_BY_SPEC) and getattr(message, field.name):
            setattr(message, field.name, redactor.name(getattr(message, field.name)))
