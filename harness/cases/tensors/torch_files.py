"""Read the tensors that `torch.save` writes, without PyTorch.

The file's index is a pickle. The unpickler here resolves only the few names that tensors need, each to a
harmless substitute, so a file can't run code.
"""

from __future__ import annotations

import io
import pickle
import zipfile
import zlib
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from harness.cases.files import damaged
from harness.cases.tensors.common import UNNAMED, Tensors, by_position, check_size
from harness.domain.case import Tensor
from harness.errors import BadInput
from harness.worker.values import from_bfloat16

STORAGES = {
    "Bool": "?",
    "Byte": "u1",
    "Char": "i1",
    "Short": "<i2",
    "Int": "<i4",
    "Long": "<i8",
    "Half": "<f2",
    "BFloat16": "<u2",
    "Float": "<f4",
    "Double": "<f8",
    "ComplexFloat": "<c8",
    "ComplexDouble": "<c16",
}
UNSIGNED = {"uint16": "<u2", "uint32": "<u4", "uint64": "<u8"}
HOW_TO_SAVE = "Save a tensor, or a dict of them: torch.save({'x': x}, FILE)."
MAX_INDEX_BYTES = 16 << 20


def read_torch(path: Path) -> list[Tensors]:
    """Return the tensor, the list of tensors or the dict of tensors in a file, as one set."""
    with path.open("rb") as file:
        if file.read(1) == b"\x80":
            raise BadInput(
                f"{path} is a plain pickle, as PyTorch wrote before 1.6, and is not unpickled", HOW_TO_SAVE
            )
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
            saved = _TensorLoader(path, archive).load()
    except (zipfile.BadZipFile, zlib.error, pickle.PickleError, EOFError, StopIteration, MemoryError):
        raise damaged(path, "a PyTorch file") from None
    except (ValueError, TypeError, LookupError, AttributeError, OSError, RuntimeError, OverflowError):
        raise damaged(path, "a PyTorch file") from None
    if isinstance(saved, np.ndarray):
        return [{UNNAMED: saved}]
    if isinstance(saved, (list, tuple)):
        return [by_position(list(saved))]
    if isinstance(saved, dict):
        return [{str(name): value for name, value in saved.items()}]
    raise BadInput(f"{path} holds no tensor", HOW_TO_SAVE)


class _TensorLoader(pickle.Unpickler):
    """An unpickler that builds numpy arrays from PyTorch's storages, and refuses every other class."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        index = next(each for each in archive.infolist() if each.filename.endswith("/data.pkl"))
        check_size(path, index.file_size, MAX_INDEX_BYTES)
        super().__init__(io.BytesIO(archive.read(index)))
        self._path = path
        self._archive = archive
        self._folder = index.filename.removesuffix("data.pkl")
        self._storages: dict[str, Tensor] = {}
        self._bytes = 0

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in STORAGES:
            return name.removesuffix("Storage")
        substitutes = {
            ("collections", "OrderedDict"): OrderedDict,
            ("torch._utils", "_rebuild_tensor_v2"): lambda *parts: self._tensor(*parts[:4], *parts[6:]),
            ("torch._utils", "_rebuild_tensor_v3"): lambda storage, *parts: self._tensor(
                storage.view(UNSIGNED[parts[5]]), *parts[:3], *parts[6:]
            ),
            ("torch.storage", "UntypedStorage"): "Byte",
            **{("torch", name): name for name in UNSIGNED},
            ("torch._utils", "_rebuild_parameter"): lambda tensor, *rest: tensor,
        }
        if (module, name) not in substitutes:
            cause = f"{self._path} holds a pickled {module}.{name}, and only plain tensors are loaded"
            raise BadInput(cause, HOW_TO_SAVE)
        return substitutes[module, name]

    def persistent_load(self, identity: Any) -> Tensor:
        _, kind, key, _, _ = identity
        if key not in self._storages:
            values = np.frombuffer(self._archive.read(f"{self._folder}data/{key}"), STORAGES[kind])
            self._storages[key] = from_bfloat16(values) if kind == "BFloat16" else values
        return self._storages[key]

    def _tensor(
        self,
        storage: Tensor,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        marks: Any = None,
    ) -> Tensor:
        # numpy checks that the view stays inside the buffer.
        size = storage.itemsize
        view: Tensor = np.ndarray(
            shape, storage.dtype, storage.data, offset * size, [each * size for each in strides]
        )
        self._bytes += view.nbytes
        check_size(self._path, self._bytes)
        # PyTorch can mark a view as conjugated or negated without changing its storage.
        view = view.conj() if marks and marks.get("conj") else view
        return -view if marks and marks.get("neg") else view
