"""Track every process that a run starts, so that all of them end with the run."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO


class Cancelled(Exception):
    """The run is stopping, so the death of a process is not a result for its cell."""


class Processes:
    """Starts child processes and registers them with the reaper, which kills them if the run dies."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._stopped = False
        self.on_stop: list[Callable[[], None]] = []
        """These callbacks stop things that are not child processes, such as containers."""
        script = Path(__file__).with_name("reaper.py")
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", str(script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def check(self) -> None:
        """Raise Cancelled if the run is stopping."""
        if self._stopped:
            raise Cancelled

    def start(
        self, command: Sequence[str], variables: Mapping[str, str], folder: Path, stderr: IO[bytes] | int
    ) -> subprocess.Popen[bytes]:
        """Start a process in its own session, so that Ctrl-C reaches only the host and is never taken for a
        crash.
        """
        with self._guard:
            self.check()
            process = subprocess.Popen(
                command,
                env=variables,
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
                start_new_session=True,
            )
            self._tell_reaper(f"+{process.pid}\n")
        return process

    def run(self, command: Sequence[str], variables: Mapping[str, str], folder: Path) -> tuple[int, str]:
        """Run a command to its end, and return its exit status and its combined output."""
        process = self.start(command, variables, folder, subprocess.STDOUT)
        output = process.communicate()[0]
        self.end(process)
        self.check()
        return process.returncode, output.decode(errors="replace")

    def end(self, process: subprocess.Popen[bytes]) -> None:
        """Kill a process and its group if it is still running, and close its pipes."""
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        for pipe in filter(None, (process.stdin, process.stdout)):
            pipe.close()
        with self._guard:
            if not self._stopped:
                self._tell_reaper(f"-{process.pid}\n")

    def stop(self) -> None:
        """End every process, call the `on_stop` callbacks, and refuse to start any more."""
        with self._guard:
            if self._stopped:
                return
            self._stopped = True
        self._reaper.communicate()
        for callback in self.on_stop:
            callback()

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._reaper.stdin.write(line.encode())
