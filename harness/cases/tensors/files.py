"""Read a case's `inputs` or `expected` into tensors, choosing the reader by the file's suffix."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.cases.files import check_file
from harness.cases.tensors.common import HOW_TO_SAVE, UNNAMED, Untyped, Values
from harness.cases.tensors.json_files import from_json
from harness.cases.tensors.onnx_files import read_test_data
from harness.domain.case import Tensor, TensorSpec
from harness.domain.sources import ImageSpec, TensorSource
from harness.errors import BadInput

if TYPE_CHECKING:
    from PIL.Image import Image

# A reader is imported only when a file needs it.
READERS = {
    ".npy": "numpy_files.read_numpy",
    ".npz": "numpy_files.read_numpy",
    ".pb": "onnx_files.read_protobuf",
    ".safetensors": "safetensors_files.read_safetensors",
    ".pt": "torch_files.read_torch",
    ".pth": "torch_files.read_torch",
    ".json": "json_files.read_json",
}
NEED_TYPES = (".pb", ".json")
"""These files can be read only with the declared type, which tells a sequence from a tensor."""
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
PLAIN_KINDS = "biufcU"


@dataclass
class TensorReader:
    """Reads the tensors of one role, which is "inputs" or "expected".

    `specs` has what the model declares for them. Remarks for the user are added to `notes`, and decoded
    images to `pictures`.
    """

    role: str
    specs: Sequence[TensorSpec]
    notes: list[str]
    pictures: list[Image] = field(default_factory=list)

    @property
    def _required(self) -> list[str]:
        return [spec.name for spec in self.specs if not spec.optional]

    def read(self, source: TensorSource) -> list[Values]:
        """Return the sets of tensors in `source`. Most files hold one set, and JSON may hold several."""
        required = self._required
        if not isinstance(source, Path):
            return [{name: self._one(name, entry) for name, entry in source.items()}]
        if source.is_dir():
            specs = [spec for spec in self.specs if not spec.optional]
            return [self._checked(read_test_data(source, self.role, specs), source)]
        if source.suffix.lower() in IMAGE_SUFFIXES:
            if len(required) > 1:
                hint = f"In a matrix, write `inputs: {{{required[0]}: {{image: {source.name}, ...}}, ...}}`."
                raise BadInput(
                    f"the model has {len(required)} inputs, and it is not clear which one takes the image",
                    hint,
                )
            name = required[0] if required else "image"
            return [{name: self._one(name, source)}]
        return self._sets_in(source)

    def _one(self, name: str, entry: Path | ImageSpec | list[Any]) -> Any:
        if isinstance(entry, list):
            return from_json(entry[0], f"'{name}'", self._container(name))
        if isinstance(entry, ImageSpec) or entry.suffix.lower() in IMAGE_SUFFIXES:
            from harness.cases.tensors.images import read_image

            spec = next((each for each in self.specs if each.name == name), TensorSpec(name, None, None))
            tensor, picture = read_image(
                entry if isinstance(entry, ImageSpec) else ImageSpec(entry), spec, self.notes
            )
            self.pictures.append(picture)
            return tensor
        found, *more = self._sets_in(entry, name)
        if more:
            raise BadInput(f"{entry} holds {len(more) + 1} sets", f"Give it as the whole of `{self.role}`.")
        if len(found) != 1 and name not in found:
            raise BadInput(
                f"{entry} holds no array named '{name}'", "Give a file of one array for each name."
            )
        return found[name] if name in found else next(iter(found.values()))

    def _container(self, name: str, only: str | None = None) -> TensorSpec | None:
        """Return the sequence, map or optional that a name stands for. `only` is what a file is given for."""
        if only is None and len(self._required) == 1:
            only = self._required[0]
        specs = {spec.name: spec for spec in self.specs}
        spec = specs.get(name) or specs.get(only or "")
        return spec if spec and spec.containers else None

    def _sets_in(self, path: Path, only: str | None = None) -> list[Values]:
        check_file(path, f"the {self.role} file")
        if path.suffix.lower() not in READERS:
            cause = f"{path} is not in a supported tensor format, and other files are never unpickled"
            raise BadInput(cause, f"Give one of {', '.join(READERS)}, or an image.")
        module, _, function = READERS[path.suffix.lower()].partition(".")
        read = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        is_typed = path.suffix.lower() in NEED_TYPES
        sets = read(path, lambda name: self._container(name, only)) if is_typed else read(path)
        if not sets:
            raise BadInput(f"{path} holds no tensors", HOW_TO_SAVE)
        # The name inside a single ONNX tensor is ignored, because it is often left over from another model.
        if path.suffix.lower() == ".pb" and len(self._required) == 1:
            sets = [{UNNAMED: next(iter(sets[0].values()))}]
        return [self._checked(values, path, only) for values in sets]

    def _checked(self, values: Values, path: Path, only: str | None = None) -> Values:
        """Check each tensor. A sequence, a map or an optional is checked when it is fitted to the model."""
        return {
            name: value
            if not isinstance(value, np.ndarray) and self._container(name, only)
            else _plain(name, value, path)
            for name, value in values.items()
        }


def _plain(name: str, tensor: Any, path: Path) -> Tensor:
    """Refuse anything but an array of numbers or text, and return it in native byte order and C order."""
    is_numpys_own = isinstance(tensor, np.ndarray) and tensor.dtype.type.__module__ == "numpy"
    if not is_numpys_own or tensor.dtype.kind not in PLAIN_KINDS:
        raise BadInput(f"'{name}' in {path} is not an array of numbers or text", HOW_TO_SAVE)
    if isinstance(tensor, Untyped):
        return tensor
    return np.asarray(tensor, tensor.dtype.newbyteorder("="), order="C")
