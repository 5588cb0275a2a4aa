"""Reading the user's `.npy` and `.npz` files. Nothing is ever unpickled."""

from __future__ import annotations

import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.cases.files import check_file, damaged
from harness.domain.case import Tensor
from harness.errors import BadInput

MAX_TENSOR_BYTES = 4 << 30
UNNAMED = "arr_0"
"""What `numpy.savez` calls an array that was given no name."""
PLAIN_KINDS = "biufcU"
HOW_TO_SAVE = "Save plain arrays by name: numpy.savez(FILE, name=array)."


def read_tensors(source: Path | Mapping[str, Path], role: str) -> dict[str, Tensor]:
    if isinstance(source, Path):
        return _read_file(source, role)
    tensors = {}
    for name, path in source.items():
        found = _read_file(path, role)
        if len(found) != 1 and name not in found:
            raise BadInput(f"{path} holds no array named '{name}'", "Give a .npy file for each name.")
        tensors[name] = found[name] if name in found else next(iter(found.values()))
    return tensors


def _read_file(path: Path, role: str) -> dict[str, Tensor]:
    head = check_file(path, f"the {role} file")
    if path.suffix.lower() not in (".npy", ".npz") or head.startswith(b"\x80"):
        raise BadInput(f"{path} is not a .npy or .npz file, and nothing is unpickled", HOW_TO_SAVE)
    try:
        tensors = _read_archive(path) if head.startswith(b"PK") else _read_array(path)
    except (ValueError, OSError, EOFError, MemoryError, RuntimeError) as error:
        if "object" in str(error).lower():
            raise BadInput(
                f"{path} holds pickled Python objects, which are never loaded", HOW_TO_SAVE
            ) from None
        raise damaged(path, "a numpy file") from None
    except (zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError, OverflowError):
        raise damaged(path, "a numpy file") from None
    for name, tensor in tensors.items():
        if not isinstance(tensor, np.ndarray) or tensor.dtype.kind not in PLAIN_KINDS:
            raise BadInput(f"'{name}' in {path} is not an array of numbers or text", HOW_TO_SAVE)
    return {name: np.asarray(t, t.dtype.newbyteorder("="), order="C") for name, t in tensors.items()}


def _read_array(path: Path) -> dict[str, Tensor]:
    _check_size(path, path.stat().st_size)
    return {UNNAMED: np.lib.format.open_memmap(path, mode="r")}


def _read_archive(path: Path) -> dict[str, Tensor]:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TENSOR_BYTES:
        cause = f"{path} holds {size >> 20} MiB, past the limit of {MAX_TENSOR_BYTES >> 20} MiB"
        raise BadInput(cause, "Use a smaller batch.")
