"""Convert the sequences, maps and optionals that a user gives to the two tensors that carry each of them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from harness.domain.case import Tensor, TensorSpec, describe_shape
from harness.errors import BadInput
from harness.worker.values import STRUCTURE, pack, structure_tensor, unpack

Fit = Callable[[Tensor, TensorSpec], Tensor]
"""This casts and checks one tensor against what the model declares for it."""


def fit_container(given: Mapping[str, Any], spec: TensorSpec, source: str, fit: Fit) -> dict[str, Tensor]:
    """Return the elements and the structure of the value that `given` has for `spec`.

    The value is a list, a dict, None or one array. The structure is left out if the keys of a map are known
    neither from the value nor from the graph.
    """
    value, name = given[spec.name], spec.name + STRUCTURE
    try:
        if name in given:
            return _with_structure(value, given[name], spec, fit)
        if isinstance(value, np.ndarray) and "map" in spec.containers:
            return _from_columns(fit(value, spec), spec)
        elements, structure = pack(_fitted(value, spec, fit), spec.dtype)
    except (ValueError, TypeError, LookupError, OverflowError):
        cause = f"'{spec.name}' in {source} is not a value of the type that the model declares"
        raise BadInput(cause, f"The model has {spec.describe()}.") from None
    return {spec.name: elements, name: structure}


def _fitted(value: Any, spec: TensorSpec, fit: Fit) -> Any:
    """Return a value with its tensors and keys in the declared types. Raise TypeError if it has another."""
    if not spec.containers:
        if not isinstance(value, np.ndarray):
            raise TypeError("not a tensor")
        return np.asarray(fit(value, spec))
    inner = replace(spec, containers=spec.containers[1:])
    if spec.containers[0] == "optional":
        return None if value is None else _fitted(value, inner, fit)
    if spec.containers[0] == "map":
        if not isinstance(value, dict) or None in value.values() or spec.key_type is None:
            raise TypeError("not a map")
        return {spec.key_type(key): each for key, each in value.items()}
    if not isinstance(value, (list, np.ndarray)):
        raise TypeError("not a sequence")
    elements = value if isinstance(value, list) else [value[row, ...] for row in range(len(value))]
    inner = replace(inner, shape=spec.shape and spec.shape[1:])
    return [_fitted(each, inner, fit) for each in elements]


def _from_columns(matrix: Tensor, spec: TensorSpec) -> dict[str, Tensor]:
    """Convert an array whose last axis follows the model's classes, as a ZipMap's input does."""
    is_sequence = "sequence" in spec.containers
    if matrix.ndim != 1 + is_sequence:
        raise ValueError("not one row for each map")
    if spec.keys is None:
        return {spec.name: matrix}
    if matrix.shape[-1] != len(spec.keys):
        cause = (
            f"'{spec.name}' has shape {describe_shape(matrix.shape)}, and its maps have {len(spec.keys)} keys"
        )
        raise BadInput(cause, "Give one column for each key, in the order of the model's classes.")
    form = {"keys": sorted(spec.keys)}
    if is_sequence and not len(matrix):
        return {spec.name: matrix.reshape(0), spec.name + STRUCTURE: structure_tensor([])}
    return {
        spec.name: np.ascontiguousarray(matrix[..., np.argsort(spec.keys)]),
        spec.name + STRUCTURE: structure_tensor([{"count": len(matrix), **form}] if is_sequence else form),
    }


def _with_structure(elements: Any, structure: Any, spec: TensorSpec, fit: Fit) -> dict[str, Tensor]:
    """Check and convert a value that is given as its two tensors, as a reproducer's files hold it."""
    if not isinstance(elements, np.ndarray):
        raise TypeError("not a tensor")
    if "map" not in spec.containers:
        value = unpack(elements, structure)
    else:
        form, numbers = json.loads(structure.item()), iter(elements.reshape(-1).tolist())
        runs = form if isinstance(form, list) else [{"count": 1, **form}]
        if sum(run["count"] * len(run["keys"]) for run in runs) != elements.size:
            raise ValueError("the keys do not match the values")
        maps = [{key: next(numbers) for key in run["keys"]} for run in runs for _ in range(run["count"])]
        value = maps if isinstance(form, list) else maps[0]
    tensors = pack(_fitted(value, spec, fit), spec.dtype)
    if tensors[0].size != elements.size:
        raise ValueError("the shapes do not match the values")
    return dict(zip((spec.name, spec.name + STRUCTURE), tensors, strict=True))
