"""Copies a model and its tensors, removing the private details that its author left in them."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import Message

from harness.cases.formats.onnx_saving import save_model
from harness.domain.case import Model, special_types
from harness.domain.model_formats import ONNX, SCRIPT
from harness.envs.transport import WORKER_FOLDER, placed_beside
from harness.reproducer.contents import CODE, LOADER
from harness.reproducer.privacy import Redactor

# An exporter puts stack traces and source paths in these.
REMARKS = ("doc_string", "metadata_props")
NAMES = ("name", "dim_param", "producer_name", "producer_version", "input", "output")
TEXTS = ("domain", "s", "strings", "string_data")
NAMED_BY_SPEC = (onnx.AttributeProto, onnx.FunctionProto)
LOADERS = ("user_code.py", "torch_modules.py")


def copy_model(model: Model, beside: Sequence[Path], folder: Path, redactor: Redactor) -> Path:
    """Copy a model with its weights, and code with the files in `beside`. Return the copy's path."""
    if not model.format.has_signature:
        return _copy_code(model, beside, folder, redactor)
    if special_types((*model.inputs, *model.outputs)):
        (folder / LOADER).mkdir(exist_ok=True)
        shutil.copyfile(WORKER_FOLDER / "values.py", folder / LOADER / "values.py")
    path = folder / f"model{model.path.suffix.lower()}"
    if model.format == ONNX:
        proto = onnx.load(model.path, format="protobuf")
        _clean(proto, redactor)
        save_model(proto, path)
    else:
        path.write_bytes(redactor.masked(model.path.read_bytes()))
        for weights in model.weights:
            shutil.copyfile(weights, path.with_suffix(weights.suffix))
    return path


def write_tensors(files: Mapping[str, Path], path: Path, rename: Callable[[str], str]) -> None:
    """Pack `.npy` files into an `.npz`. `numpy.savez` is not used, because it rejects some names."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in files.items():
            entry = zipfile.ZipInfo(f"{rename(name)}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with file.open("rb") as source, archive.open(entry, "w", force_zip64=True) as member:
                shutil.copyfileobj(source, member)


def _copy_code(model: Model, beside: Sequence[Path], folder: Path, redactor: Redactor) -> Path:
    for source in (model.path, *model.weights, *beside):
        target = folder / CODE / placed_beside(source, model.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".py":
            target.write_bytes(redactor.masked(source.read_bytes()))
        elif source.suffix == ".pt2":
            _copy_program(source, target, redactor)
        else:
            shutil.copyfile(source, target)
    (folder / LOADER).mkdir()
    for name in LOADERS[: 1 if model.format == SCRIPT else None]:
        shutil.copyfile(WORKER_FOLDER / name, folder / LOADER / name)
    return folder / CODE / model.path.name


def _copy_program(source: Path, target: Path, redactor: Redactor) -> None:
    """Copy an exported program, masking the paths in the stack trace that each node holds."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, redactor.masked(old.read(name)) if name.endswith(".json") else old.read(name))


def _clean(message: Message, redactor: Redactor) -> None:
    """Remove the remarks from an ONNX message and all that it holds, and mask its names and texts."""
    for field in message.DESCRIPTOR.fields:
        if field.name in REMARKS:
            message.ClearField(field.name)
        elif field.message_type is not None:
            value = getattr(message, field.name)
            for each in (
                ([value] if message.HasField(field.name) else []) if isinstance(value, Message) else value
            ):
                _clean(each, redactor)
        elif field.name in TEXTS:
            _rewrite(message, field.name, redactor.path if field.name == "domain" else redactor.masked)
        elif field.name in NAMES and (field.name != "name" or not isinstance(message, NAMED_BY_SPEC)):
            _rewrite(message, field.name, redactor.name)


def _rewrite(message: Message, field: str, change: Callable[[Any], Any]) -> None:
    value = getattr(message, field)
    if not isinstance(value, (str, bytes)):
        value[:] = list(map(change, value))
    elif value:
        setattr(message, field, change(value))
