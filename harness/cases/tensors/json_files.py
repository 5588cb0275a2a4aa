"""Read tensors from JSON, as nested lists or as Polygraphy's --save-inputs and --save-outputs write them."""

from __future__ import annotations

import base64
import io
import json
import tokenize
from pathlib import Path
from typing import Any

import numpy as np

from harness.cases.tensors.common import UNNAMED, SpecFinder, Untyped, Values, check_size
from harness.domain.case import Tensor, TensorSpec
from harness.errors import BadInput, Location

MAX_JSON_BYTES = 1 << 30
HOW_TO_WRITE = 'Write nested lists of one length, by name: {"x": [[1, 2], [3, 4]]}.'


def read_json(path: Path, container: SpecFinder = lambda name: None) -> list[Values]:
    """Return the sets of tensors in a JSON file. A list of mappings holds several sets."""
    check_size(path, path.stat().st_size, MAX_JSON_BYTES)
    try:
        data = json.loads(_text(path), object_pairs_hook=lambda pairs: _without_repeats(pairs, path))
    except json.JSONDecodeError as error:
        cause = f"this is truncated, or is not JSON: {error.msg}"
        raise BadInput(cause, HOW_TO_WRITE, Location(str(path), error.lineno)) from None
    except (ValueError, RecursionError):
        raise BadInput(f"{path} is not JSON", HOW_TO_WRITE) from None
    try:
        if isinstance(data, dict) and "lst" in data and isinstance(data["lst"], list):
            data = _polygraphy_results(data["lst"], path)
        is_sets = isinstance(data, list) and data and all(isinstance(each, dict) for each in data)
        return [_named(each, path, container) for each in (data if is_sets else [data])]
    except (ValueError, TypeError, LookupError, EOFError, MemoryError, SyntaxError, tokenize.TokenError):
        raise BadInput(f"{path} is damaged, or is not as Polygraphy writes it", "Save it again.") from None


def from_lists(values: Any, what: str) -> Tensor:
    """Convert nested lists to an `Untyped` array. `what` names them in an error."""
    try:
        tensor = np.array(values)
    except ValueError:
        raise BadInput(f"{what} has lists of different lengths", HOW_TO_WRITE) from None
    is_mixed = tensor.dtype.kind == "U" and not all(
        isinstance(each, str) for each in np.array(values, object).flat
    )
    if tensor.dtype.kind == "O" or is_mixed:
        raise BadInput(f"{what} is neither all numbers nor all text", HOW_TO_WRITE)
    return tensor.view(Untyped)


def _text(path: Path) -> str:
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content))


def _without_repeats(pairs: list[tuple[str, Any]], path: Path) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise BadInput(f"{path} has '{max(names, key=names.count)}' twice", "Remove one.")
    return found


def _polygraphy_results(runners: list[Any], path: Path) -> list[Any]:
    if len(runners) != 1:
        listing = ", ".join(str(name) for name, _ in runners)
        cause = f"{path} holds the outputs of {len(runners)} runners ({listing}), and one is needed"
        raise BadInput(cause, "Save the outputs of the one that you trust.")
    return [iteration["outputs"] for iteration in runners[0][1]]


def _named(data: Any, path: Path, container: SpecFinder) -> Values:
    if not isinstance(data, dict) or "polygraphy_class" in data:
        return {UNNAMED: from_json(data, str(path), container(UNNAMED))}
    return {name: from_json(value, f"'{name}' in {path}", container(name)) for name, value in data.items()}


def from_json(value: Any, what: str, container: TensorSpec | None) -> Any:
    """Convert a JSON value to a tensor, or to the sequence, map or optional that the model declares."""
    if container is None or (isinstance(value, dict) and "polygraphy_class" in value):
        return _tensor(value, what)
    if value is None:
        return None
    if "map" in container.containers:
        maps = value if isinstance(value, list) else [value]
        return value if all(isinstance(each, dict) for each in maps) else _tensor(value, what)
    if "sequence" in container.containers and isinstance(value, list):
        return [_tensor(each, what) for each in value]
    return _tensor(value, what)


def _tensor(value: Any, what: str) -> Tensor:
    if not isinstance(value, dict):
        return from_lists(value, what)
    if "values" in value and "polygraphy_class" in value:
        inner = value["values"]
        return _tensor(json.loads(inner) if isinstance(inner, str) else inner, what)
    if "array" not in value:
        raise BadInput(f"{what} is not a list, or a numpy array as Polygraphy writes one", HOW_TO_WRITE)
    content = io.BytesIO(base64.b64decode(value["array"], validate=True))
    return np.lib.format.read_array(content, allow_pickle=False)
