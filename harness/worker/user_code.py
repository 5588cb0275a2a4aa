"""Loads a function from the user's file, and names the values that it returns."""

from __future__ import annotations

import dataclasses
import importlib.util
import os
import sys
from typing import Any, Callable, Mapping, Sequence


def load_function(path: str, name: str) -> Any:
    """Import a file as if it were run from its own folder, and return one of its functions."""
    folder = os.path.dirname(os.path.abspath(path))
    sys.dont_write_bytecode = True
    sys.argv = [path]
    sys.path.insert(0, folder)
    os.chdir(folder)
    stem = os.path.splitext(os.path.basename(path))[0]
    spec: Any = importlib.util.spec_from_file_location("_" + stem if stem in sys.modules else stem, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def named_outputs(result: Any, names: Sequence[str], is_leaf: Callable[[Any], bool]) -> dict[str, Any]:
    """Flatten a result into named outputs.

    Keys and fields keep their names, joined by dots. Values that come in order take `names`.
    """
    found = dict(_leaves(result, "", is_leaf))
    if names and len(names) == len(found) and not set(names) & set(found):
        return dict(zip(names, found.values()))
    return {("output_" + (key or "0") if not key or key[0].isdigit() else key): v for key, v in found.items()}


def _leaves(value: Any, path: str, is_leaf: Callable[[Any], bool]) -> list[tuple[str, Any]]:
    if value is None:
        return []
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif dataclasses.is_dataclass(value):
        parts = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, (tuple, list)) and not is_leaf(value):
        parts = list(zip(getattr(value, "_fields", range(len(value))), value))
    else:
        return [(path, value)]
    return [
        leaf for key, part in parts for leaf in _leaves(part, f"{path}.{key}" if path else str(key), is_leaf)
    ]


def script_outputs(result: Any, names: Sequence[str]) -> dict[str, Any]:
    """Return a script's result as named arrays.

    A list becomes one array, such as the lines of a text, unless it holds mappings or only tensors.
    """
    if isinstance(result, list) and all(hasattr(each, "shape") for each in result):
        result = tuple(result)
    outputs = named_outputs(result, names, _is_one_array)
    return {name: _as_array(value) for name, value in outputs.items()}


def _is_one_array(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(each, Mapping) for each in value)


def _as_array(value: Any) -> Any:
    import numpy as np

    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    try:
        return np.asarray(value)
    except ValueError:
        return None
