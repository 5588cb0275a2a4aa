"""Read `.npy` and `.npz` files, refusing any pickle that they hold."""

from __future__ import annotations

import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np

from harness.cases.files import damaged
from harness.cases.tensors.common import HOW_TO_SAVE, UNNAMED, Tensors, check_size
from harness.domain.case import Tensor
from harness.errors import BadInput
from harness.worker.npy import map_npy
from harness.worker.values import from_bfloat16


def read_numpy(path: Path) -> list[Tensors]:
    """Return the one set of tensors in a numpy file, whose kind is told from its content."""
    with path.open("rb") as file:
        head = file.read(2)
    if head.startswith(b"\x80"):
        raise BadInput(f"{path} is a pickle, and nothing is unpickled", HOW_TO_SAVE)
    try:
        tensors = _read_archive(path) if head == b"PK" else _read_array(path)
    except (ValueError, OSError, EOFError, MemoryError, RuntimeError) as error:
        if "object" in str(error).lower():
            raise BadInput(
                f"{path} holds pickled Python objects, which are never loaded", HOW_TO_SAVE
            ) from None
        raise damaged(path, "a numpy file") from None
    except (zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError, OverflowError):
        raise damaged(path, "a numpy file") from None
    return [{name: _widened(tensor) for name, tensor in tensors.items()}]


def _widened(tensor: Tensor) -> Tensor:
    """Convert an array of ml_dtypes' bfloat16, which numpy saves as pairs of raw bytes, to float32."""
    is_bfloat16 = isinstance(tensor, np.ndarray) and tensor.dtype == np.dtype("V2")
    return from_bfloat16(tensor.view("<u2")) if is_bfloat16 else tensor


def _read_array(path: Path) -> Tensors:
    check_size(path, path.stat().st_size)
    return {UNNAMED: map_npy(path)}


def _read_archive(path: Path) -> Tensors:
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)
