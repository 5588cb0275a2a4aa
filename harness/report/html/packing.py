"""Encodes data as compact JSON that is safe inside a script element."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel

from harness.report.text import printable


def packed(records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Encode records with equal keys as rows of indices into one list of values, since most values repeat."""
    positions: dict[str, int] = {}
    values: list[Any] = []

    def position(value: Any) -> int:
        found = positions.setdefault(repr(value), len(values))
        if found == len(values):
            values.append(value)
        return found

    keys: list[str] = []
    rows = []
    for record in records:
        keys = keys or list(record)
        rows.append([position(record[key]) for key in keys])
    return {"keys": keys, "values": values, "rows": rows}


def script_json(data: Any) -> str:
    """Return the data as JSON that can stand inside a script element."""
    # With no `<` at all, nothing can close the element or open a comment.
    return json.dumps(_plain(data), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def clean(text: str) -> str:
    """Remove control characters from the text, keeping its lines and indentation."""
    return text if text.isprintable() else printable(text.expandtabs(4))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {clean(str(key)): _plain(each) for key, each in value.items()}
    if isinstance(value, BaseModel) or is_dataclass(value):
        return _plain(vars(value))
    return clean(str(value))
