"""Reads the `.npy` files that infermatrix wrote.

`numpy.load` compiles each header as Python, which is slow in a forked process. A small file with a plain
header is therefore parsed here, and any other is left to numpy.
"""

from __future__ import annotations

import os
import re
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
        return np.asarray(np.load(path, mmap_mode="r" if mapped else None, allow_pickle=False))
    shape = [int(length) for length in header.group(2).replace(b",", b" ").split()]
    return np.frombuffer(content[header.end() :], header.group(1).decode()).reshape(shape).copy()
