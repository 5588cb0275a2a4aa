"""Runs a worker inside a container, and copies its files in and out."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.domain.results import Failure
from harness.envs.docker.container import Container, SocketChannel
from harness.envs.docker.memory_limit import MemoryLimit, describe_limit
from harness.envs.transport import WORKER_FOLDER, placed_beside
from harness.errors import Unavailable
from harness.files import hash_values
from harness.frameworks.base import adapter_file
from harness.log import LOG
from harness.worker import protocol

HOME = "infermatrix"
JOBS = f"{HOME}-jobs"


class WorkerContainer:
    """A container that holds the worker's code and the files placed so far.

    It is replaced if it dies, is paused or stops answering.
    """

    def __init__(self, open_container: Callable[[], Container]) -> None:
        self._open = open_container
        self._guard = threading.Lock()
        self._placed: set[str] = set()
        self.container = self._open_with_worker()

    def ensure_running(self) -> Container:
        """Return the container, after replacing it with a new one unless it is running."""
        with self._guard:
            if self.container.status() != "running":
                self.container.close()
                self.container, self._placed = self._open_with_worker(), set()
        return self.container

    def place(self, files: Sequence[Path]) -> list[str]:
        """Copy files into the container unless they are there already, and return their paths in it."""
        folder = f"{HOME}/{hash_values(files)[:16]}"
        names = [f"{folder}/{placed_beside(path, files[0])}" for path in files]
        with self._guard:
            if folder not in self._placed:
                self.container.put(dict(zip(names, files, strict=True)))
                self._placed.add(folder)
        return [f"/{name}" for name in names]

    def _open_with_worker(self) -> Container:
        container = self._open()
        self.memory_limit = MemoryLimit(container)
        sources = WORKER_FOLDER.rglob("*.py")
        container.put({f"{HOME}/worker/{path.relative_to(WORKER_FOLDER)}": path for path in sources})
        return container


@dataclass(frozen=True)
class ContainerTransport:
    """A Transport that starts workers in a container, with the command `python`."""

    worker_container: WorkerContainer
    python: Sequence[str]
    adapter: str
    variables: Mapping[str, str]

    def start_worker(self, folder: Path, options: Sequence[str]) -> SocketChannel:
        container = self.worker_container.ensure_running()
        inside = self.send_folder(folder)
        worker = [
            *self.python,
            f"/{HOME}/worker/launch.py",
            "serve",
            self.place_adapter(self.adapter),
            inside,
            "--tidy",
            *options,
        ]
        return container.start(
            ["sh", "-c", f'exec "$@" 2>{inside}/{protocol.LOG}', "sh", *worker], self.variables
        )

    def place(self, files: Sequence[Path]) -> list[str]:
        return self.worker_container.place(files)

    def place_adapter(self, adapter: str) -> str:
        file = adapter_file(adapter)
        if file.parent == WORKER_FOLDER:
            return f"/{HOME}/worker/{file.name}"
        # An adapter may import any module in its folder. The first file sets the root of the copy.
        sources = sorted(file.parent.rglob("*.py"), key=lambda path: (len(path.parts), path))
        return self.place(sources)[sources.index(file)]

    def send_folder(self, folder: Path) -> str:
        inside = f"{JOBS}/{folder.name}"
        self.worker_container.container.put(
            {JOBS: None, inside: None, **{f"{inside}/{p.name}": p for p in folder.iterdir()}}
        )
        return f"/{inside}"

    def fetch_folder(self, folder: Path) -> None:
        """Copy a job's folder back. If the container was stopped before the job ended, raise Unavailable.

        A frozen container is removed, so that the job can run again in a new one.
        """
        container = self.worker_container.container
        try:
            container.get(f"/{JOBS}/{folder.name}", folder)
        except Unavailable:
            if container.status() == "running":
                raise
        if (folder / protocol.EXIT).exists() or (folder / protocol.WORKER_INFO).exists():
            return
        if (health := container.health()) == "frozen":
            LOG.warning("the container %s is paused or does not answer, and is replaced", container.id[:12])
            container.close()
        elif health == "stopped":
            limit = container.memory_bytes
            or_limit = f", or by its memory limit (`memory: {describe_limit(limit)}`)" if limit else ""
            raise Unavailable(f"its container was stopped from outside{or_limit}")

    def limit_reached(self, failure: Failure) -> str | None:
        return self.worker_container.memory_limit.explain(failure)
