"""Keeps the distinct results of repeated runs, so that the host can see a flaky model."""

from __future__ import annotations

import hashlib
import os
from typing import Any

import numpy as np

from .protocol import Stages

KEPT = 8
PLAIN_KINDS = "biufcU"


class Variants:
    """Saves the first few distinct results and, of any later ones, the farthest from the first."""

    def __init__(self, folder: str, stages: Stages) -> None:
        self._folder = folder
        self._stages = stages
        self._first: dict[str, Any] = {}
        self._kept: dict[bytes, dict[str, Any]] = {}
        self._farthest: dict[str, Any] | None = None
        self._farthest_distance = -1.0
        self.runs = 0

    def add(self, raw_outputs: dict[str, Any]) -> None:
        """Count one run, and save its outputs if they are new."""
        self.runs += 1
        outputs = {name: _as_tensor(value) for name, value in raw_outputs.items()}
        digest = _digest(outputs)
        if digest in self._kept:
            self._kept[digest]["runs"] += 1
        elif len(self._kept) < KEPT:
            if not self._kept:
                self._first = {name: None if t is None else t.copy() for name, t in outputs.items()}
            self._kept[digest] = self._save(outputs, str(len(self._kept)))
        else:
            distance = max(_distance(self._first.get(name), tensor) for name, tensor in outputs.items())
            if distance > self._farthest_distance:
                self._farthest, self._farthest_distance = self._save(outputs, "far"), distance

    def listing(self) -> list[dict[str, Any]]:
        """Return the files and the number of runs of each result that was kept."""
        return list(self._kept.values()) + ([self._farthest] if self._farthest else [])

    def _save(self, outputs: dict[str, Any], label: str) -> dict[str, Any]:
        self._stages.enter("save")
        return {"outputs": save_outputs(outputs, self._folder, label), "runs": 1}


def save_outputs(outputs: dict[str, Any], folder: str, label: str) -> dict[str, str | None]:
    """Save each output as `.npy`, and return its file's name, or None if it is not a plain tensor."""
    files: dict[str, str | None] = dict.fromkeys(outputs)
    for position, (name, value) in enumerate(outputs.items()):
        tensor = _as_tensor(value)
        if tensor is not None:
            files[name] = filename = f"output-{label}-{position}.npy"
            np.save(os.path.join(folder, filename), tensor, allow_pickle=False)
    return files


def _as_tensor(value: Any) -> Any:
    if not isinstance(value, (np.ndarray, np.generic)):
        return None
    tensor = np.asarray(value, order="C")
    if tensor.dtype.kind == "O" and all(isinstance(item, str) for item in tensor.flat):
        return tensor.astype(str)
    is_numpys_own = tensor.dtype.type.__module__ == "numpy"
    return tensor if is_numpys_own and tensor.dtype.kind in PLAIN_KINDS else None


def _digest(outputs: dict[str, Any]) -> bytes:
    digest = hashlib.sha1()
    for tensor in outputs.values():
        if tensor is not None:
            digest.update(f"{tensor.dtype.str}{tensor.shape}".encode())
            digest.update(tensor)
    return digest.digest()


def _distance(first: Any, other: Any) -> float:
    """Return the largest difference between two tensors, relative to the first one's largest value."""
    if first is None or other is None:
        return 0.0
    if first.shape != other.shape:
        return float("inf")
    changed = first != other
    if first.dtype.kind != "f":
        return float("inf") if np.any(changed) else 0.0
    changed = changed & ~(np.isnan(first) & np.isnan(other))
    if not np.any(changed):
        return 0.0
    with np.errstate(all="ignore"):
        scale = np.abs(first[np.isfinite(first)]).max(initial=0.0)
        distance = float(np.abs(first[changed] - other[changed].astype(float)).max() / scale)
    return float("inf") if np.isnan(distance) else distance
