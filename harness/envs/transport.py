"""Where a worker runs: how it is started, and how files get to it and back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from harness.worker import protocol

WORKER_FOLDER = Path(protocol.__file__).parent


@dataclass(frozen=True)
class WorkerInfo:
    python: str
    build: str
    module_file: str
    module_time: float
    packages: dict[str, str]


class Channel(Protocol):
    """A worker's stdin and stdout."""

    def fileno(self) -> int: ...

    def receive(self) -> bytes:
        """Empty once the worker has ended."""

    def send(self, data: bytes) -> None: ...

    def exit_status(self) -> int:
        """Negative for a signal."""

    def close(self) -> None: ...


class Transport(Protocol):
    def start_worker(self, folder: Path, options: Sequence[str]) -> Channel: ...

    def place(self, files: Sequence[Path]) -> list[str]:
        """Where the worker can read these files. The others stay beside the first."""

    def place_adapter(self, adapter: str) -> str:
        """Make the adapter with this module name available to the worker, and return its path there."""

    def send_folder(self, folder: Path) -> str:
        """Where the worker can read this folder, and write to it."""

    def fetch_folder(self, folder: Path) -> None:
        """Bring back what the worker wrote there."""


def placed_beside(path: Path, model: Path) -> str:
    """Where a file goes, relative to a copy of its model."""
    relative = os.path.relpath(path, model.parent)
    return path.name if relative.startswith("..") else relative
