"""Read `.safetensors` files."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import safetensors

from harness.cases.files import damaged
from harness.cases.tensors.common import HOW_TO_SAVE, Tensors, check_size
from harness.errors import BadInput
from harness.worker.values import from_bfloat16

TYPES = {"BOOL": "?", "BF16": "<u2", "C64": "<c8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind in "FIU"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("F", 1)
}


def read_safetensors(path: Path) -> list[Tensors]:
    """Return the tensors in a file as one set, sorted by name."""
    check_size(path, path.stat().st_size)
    try:
        # The library's numpy loader fails on bfloat16, so the raw entries are read.
        entries = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError:
        raise damaged(path, "a safetensors file") from None
    tensors = {}
    for name, entry in sorted(entries, key=lambda each: each[0]):
        if entry["dtype"] not in TYPES:
            raise BadInput(f"'{name}' in {path} is {entry['dtype']}, which numpy lacks", HOW_TO_SAVE)
        tensor = np.frombuffer(entry["data"], TYPES[entry["dtype"]]).reshape(entry["shape"])
        tensors[name] = from_bfloat16(tensor) if entry["dtype"] == "BF16" else tensor
    return [tensors]
