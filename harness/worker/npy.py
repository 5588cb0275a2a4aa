"""Reads the `.npy` files that infermatrix wrote.

`numpy.load` compiles each header as Python, which is slow in a forked process. A small file with a plain
header is therefore parsed here, and any other is left to numpy.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import re
import weakref
from typing import Any

import numpy as np

SMALL_BYTES = 1 << 16
HEADER = re.compile(
    rb"(?s)\x93NUMPY\x01\x00..\{'descr': '([<|][biufc]\d+)', "
    rb"'fortran_order': False, 'shape': \(([\d, ]*)\), \} *\n"
)


def read_npy(path: str | os.PathLike[str], mapped: bool = False) -> Any:
    """Return the array in a file. With `mapped`, a large one is mapped and not read into memory."""
    with open(path, "rb", buffering=0) as file:
        content = file.read(SMALL_BYTES)
    header = HEADER.match(content) if len(content) < SMALL_BYTES else None
    if header is None:
        return map_npy(path) if mapped else np.load(path, allow_pickle=False)
    shape = [int(length) for length in header.group(2).replace(b",", b" ").split()]
    return np.frombuffer(content[header.end() :], header.group(1).decode()).reshape(shape).copy()


def map_npy(path: str | os.PathLike[str]) -> Any:
    """Map a file's array into memory, read-only, and keep no file descriptor open.

    Before Python 3.13, every `mmap` object holds a descriptor, so a few hundred tensors would use up the
    usual limit. numpy's own map therefore only checks the file, and the C library makes the lasting one.
    """
    checked = np.lib.format.open_memmap(path, mode="r")
    size, libc = checked.offset + checked.nbytes, _libc()
    with open(path, "rb", buffering=0) as file:
        address = libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fspath(path))
    memory = _Mapping({**checked.__array_interface__, "data": (address + checked.offset, True)})
    # Another thread may still be reading when the process exits.
    weakref.finalize(memory, libc.munmap, address, size).atexit = False
    return np.asarray(memory)


class _Mapping:
    """Describes mapped memory to numpy. Every array that views the memory keeps this object alive."""

    def __init__(self, interface: dict[str, Any]) -> None:
        self.__array_interface__ = interface


@functools.lru_cache(maxsize=None)
def _libc() -> Any:
    libc, pointer, size = ctypes.CDLL(None, use_errno=True), ctypes.c_void_p, ctypes.c_size_t
    libc.mmap.argtypes = (pointer, size, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    libc.mmap.restype = pointer
    libc.munmap.argtypes = (pointer, size)
    return libc
