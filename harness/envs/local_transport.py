"""Runs a worker as a process on this machine, where no file needs to be copied."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.domain.results import Failure
from harness.envs.machine_faults import cause_of_error
from harness.envs.processes import Processes
from harness.envs.transport import WORKER_FOLDER
from harness.errors import MachineFault, Unavailable
from harness.frameworks.base import adapter_file
from harness.worker import protocol


@dataclass(frozen=True)
class PipeChannel:
    """A Channel over the pipes of a child process."""

    process: subprocess.Popen[bytes]
    processes: Processes

    def fileno(self) -> int:
        assert self.process.stdout is not None
        return self.process.stdout.fileno()

    def receive(self) -> bytes:
        return os.read(self.fileno(), 4096)

    def send(self, data: bytes) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(data)

    def exit_status(self) -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.close()
        return self.process.returncode

    def close(self) -> None:
        self.processes.end(self.process)


@dataclass(frozen=True)
class LocalTransport:
    """A Transport that starts workers in the interpreter `python`, with these environment variables."""

    python: str
    adapter: str
    variables: Mapping[str, str]
    processes: Processes

    def start_worker(self, folder: Path, options: Sequence[str]) -> PipeChannel:
        command = [
            self.python,
            str(WORKER_FOLDER / "launch.py"),
            "serve",
            self.place_adapter(self.adapter),
            str(folder),
            *options,
        ]
        try:
            with (folder / protocol.LOG).open("ab") as log:
                return PipeChannel(self.processes.start(command, self.variables, folder, log), self.processes)
        except OSError as error:
            if cause := cause_of_error(error):
                raise MachineFault(f"a worker can't be started: {cause}") from None
            raise Unavailable(f"{self.python} can't be started: {error.strerror}") from None

    def place(self, files: Sequence[Path]) -> list[str]:
        return [str(path) for path in files]

    def place_adapter(self, adapter: str) -> str:
        return str(adapter_file(adapter))

    def send_folder(self, folder: Path) -> str:
        return str(folder)

    def fetch_folder(self, folder: Path) -> None:
        pass

    def limit_reached(self, failure: Failure) -> str | None:
        return None
