"""The interface for starting a worker somewhere, and for moving files to it and back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from harness.domain.results import Failure
from harness.worker import protocol

WORKER_FOLDER = Path(protocol.__file__).parent


@dataclass(frozen=True)
class WorkerInfo:
    """What a worker reports about its interpreter and its framework once it has imported them."""

    python: str
    build: str
    module_file: str
    module_time: float
    packages: dict[str, str]


class Channel(Protocol):
    """The host's end of a worker's stdin and stdout."""

    def fileno(self) -> int:
        """Return the descriptor on which `select` waits for the worker's output."""

    def receive(self) -> bytes:
        """Return the next bytes from the worker, or none once it has ended."""

    def send(self, data: bytes) -> None:
        """Write to the worker's stdin."""

    def exit_status(self) -> int:
        """Return the worker's exit status, which is negative if a signal ended it."""

    def close(self) -> None:
        """End the worker."""


class Transport(Protocol):
    """Starts workers in one environment, and moves their files."""

    def start_worker(self, folder: Path, options: Sequence[str]) -> Channel:
        """Start a worker that writes its log and its WorkerInfo in `folder`."""

    def place(self, files: Sequence[Path]) -> list[str]:
        """Make files readable by the worker, and return their paths there. They stay beside the first."""

    def place_adapter(self, adapter: str) -> str:
        """Make the adapter with this module name available to the worker, and return its path there."""

    def send_folder(self, folder: Path) -> str:
        """Give the worker a folder to read and write, and return its path there."""

    def fetch_folder(self, folder: Path) -> None:
        """Bring back what the worker wrote in a folder that was sent."""

    def limit_reached(self, failure: Failure) -> str | None:
        """Say which limit that the matrix set caused a failure, or return None if none did."""


def placed_beside(path: Path, model: Path) -> str:
    """Return a file's path relative to a copy of its model. One from elsewhere goes beside the model."""
    relative = os.path.relpath(path, model.parent)
    return path.name if relative.startswith("..") else relative
