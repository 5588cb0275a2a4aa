"""Converts the values that `.npy` can't hold to plain tensors, and back.

A bfloat16 tensor becomes float32, which holds every value exactly. A sequence, a map or an optional becomes
two tensors. The first keeps the name and holds all the elements. The second, `NAME.structure`, is JSON text:

    null                             an optional with no value
    {"shape": [2, 3]}                a tensor
    {"keys": ["cat", "dog"]}         a map, whose values are stored in this sorted order
    [{"count": 20, "keys": [0, 1]}]  a sequence, with one entry for each run of like elements

A sequence of like elements is stacked along a new first axis. Any other is flattened and joined.
A reproducer gets a copy of this file, so it imports nothing of infermatrix.
"""

from __future__ import annotations

import itertools
import json
from typing import Any, Dict

import numpy as np

STRUCTURE = ".structure"
Types = Dict[str, Dict[str, Any]]
"""For each value that is not a plain tensor, its `containers`, outermost first, and its elements' `dtype`."""


def from_bfloat16(bits: Any) -> Any:
    """Convert the raw bits of bfloat16 values to float32."""
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def to_bfloat16(tensor: Any) -> Any:
    """Return the bits of the nearest bfloat16 values, as uint16. A tie goes to the even one."""
    values = np.asarray(tensor, np.float32).reshape(-1)
    bits = values.view(np.uint32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16).reshape(np.shape(tensor))


def bfloat16_names(types: Types) -> list[str]:
    """Return the names of the bfloat16 tensors."""
    return [name for name, each in types.items() if each["dtype"] == "bfloat16"]


def packed(outputs: dict[str, Any], types: Types) -> dict[str, Any]:
    """Replace each sequence, map or optional with its elements and its structure."""
    if not types:
        return outputs
    tensors = {}
    for name, value in outputs.items():
        if name in types and types[name]["containers"]:
            tensors[name], tensors[name + STRUCTURE] = pack(value, types[name]["dtype"])
        else:
            tensors[name] = value
    return tensors


def pack(value: Any, dtype: Any) -> tuple[Any, Any]:
    """Return a value's elements and its structure. `dtype` is for elements that have none of their own."""
    structure: Any = None
    elements = np.empty(0, dtype)
    if isinstance(value, list):
        runs = [_pack_alike(list(run), dtype) for _, run in itertools.groupby(value, _form)]
        structure = [{"count": len(stacked), **form} for stacked, form in runs]
        if runs:
            elements = np.concatenate([each.reshape(-1) for each, _ in runs]) if runs[1:] else runs[0][0]
    elif value is not None:
        stacked, structure = _pack_alike([value], dtype)
        elements = stacked[0, ...]
    return elements, structure_tensor(structure)


def structure_tensor(structure: Any) -> Any:
    """Return a structure as a tensor that holds one string."""
    return np.array(json.dumps(structure))


def _form(value: Any) -> Any:
    return frozenset(value) if isinstance(value, dict) else np.shape(value)


def _pack_alike(values: list[Any], dtype: Any) -> tuple[Any, dict[str, Any]]:
    """Stack tensors of one shape, or maps with the same keys, and describe one of them."""
    if isinstance(values[0], dict):
        keys = sorted(values[0])
        return np.array([[each[key] for key in keys] for each in values], dtype), {"keys": keys}
    return np.stack(values), {"shape": list(np.shape(values[0]))}


def unpacked(inputs: dict[str, Any], types: Types) -> dict[str, Any]:
    """Rebuild each sequence or optional. A sequence with no structure is split along its first axis."""
    if not types:
        return inputs
    values = dict(inputs)
    for name in types.keys() & inputs.keys():
        if name + STRUCTURE in values:
            values[name] = unpack(values[name], values.pop(name + STRUCTURE))
        elif "sequence" in types[name]["containers"]:
            values[name] = [values[name][row, ...] for row in range(len(values[name]))]
    return values


def unpack(elements: Any, structure: Any) -> Any:
    """Return the sequence of tensors, or the optional, that `pack` made these two tensors from."""
    form = json.loads(structure.item())
    if not isinstance(form, list):
        return None if form is None else elements.reshape(form["shape"])
    flat, start, tensors = elements.reshape(-1), 0, []
    for run in form:
        end = start + run["count"] * int(np.prod(run["shape"]))
        stacked = flat[start:end].reshape([run["count"], *run["shape"]])
        tensors += [stacked[row, ...] for row in range(run["count"])]
        start = end
    return tensors


def missing_type(job: dict[str, Any], supported: tuple[str, ...]) -> str | None:
    """Describe the first input or output of a job whose type is not among `supported`, if there is one."""
    for role in ("input", "output"):
        for name, each in job[role + "_types"].items():
            for kind in each["containers"] or [each["dtype"]]:
                if kind not in supported:
                    return f"the {role} '{name}' is of type {kind}, which this framework can't exchange"
    return None
