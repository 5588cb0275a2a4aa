"""Runs one job in a child process, ends it if it hangs, and records how it ended."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import sys
import time
import warnings
from typing import Any, Callable

from . import protocol
from .machine import Watch, has_stopped_process

PR_SET_PDEATHSIG = 1
POLL_S, EXIT_POLL_S = 0.05, 0.0002
START_S = 60.0
STOPPED_S = 90.0
"""A job that stays stopped for this long is ended, since nobody may be coming to continue it."""
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
LIBC = ctypes.CDLL(None)


def supervise(
    run: Callable[[str], object], job: dict[str, Any], folder: str, ready_fd: int
) -> dict[str, Any]:
    """Call `run` with the job's folder in a child process, and return how that process ended.

    Unless it succeeded, the state of the machine is returned with it.
    """
    watch = Watch()
    ended, held_by_child = os.pipe()
    try:
        pid = _fork()
    except OSError as error:
        os.close(ended)
        os.close(held_by_child)
        return {"cannot_start": error.strerror, "machine": watch.state(folder)._asdict()}
    if pid == 0:
        try:
            os.close(ready_fd)
            os.set_inheritable(held_by_child, True)
            _isolate_job(folder)
            run(folder)
        except OSError:
            os._exit(protocol.JOB_CANNOT_WRITE)
        finally:
            os._exit(protocol.JOB_FAILED)
    os.close(held_by_child)
    child = _Child(pid, ended, watch)
    try:
        ending = child.wait(folder, job["timeout_s"], ready_fd)
        if ending.get("code") != 0:
            # A job that hangs still holds its threads. One that has ended needed room for all of them.
            is_hung, threads = "timed_out" in ending, job["settings"].get("threads") or os.cpu_count() or 1
            state = watch.state(folder, 1 if is_hung else threads, is_hung)
    finally:
        child.end()
    if ending.get("code") != 0:
        ending["machine"] = state._replace(peak_resident=child.peak_resident)._asdict()
    return dict(ending, frozen_s=child.clock.frozen_s)


def _fork() -> int:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    with warnings.catch_warnings():
        # Forking is safe, because numpy's idle thread is the only other one so far.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


class _Child:
    """A job's process. The pipe `ended` closes when it exits."""

    def __init__(self, pid: int, ended: int, watch: Watch) -> None:
        self._pid, self._ended, self._watch = pid, ended, watch
        self._is_gone = False
        self._stopped_at: float | None = None
        self.clock = protocol.AwakeClock(POLL_S)
        self.peak_resident = 0

    def wait(self, folder: str, timeout_s: float, ready_fd: int) -> dict[str, Any]:
        """Wait until the process ends, or until one step has run for longer than `timeout_s`."""
        clock, watched, mark, deadline = self.clock, [0, self._ended], 0, max(timeout_s, START_S)
        next_beat, pause_s = time.monotonic() + protocol.HEARTBEAT_S, EXIT_POLL_S
        while clock.awake_s < deadline:
            if time.monotonic() > next_beat:
                os.write(ready_fd, b".")
                next_beat = time.monotonic() + protocol.HEARTBEAT_S
            self._watch.sample(self._pid)
            ready = select.select(watched, [], [], POLL_S if self._ended in watched else pause_s)[0]
            # The pipe closes when the job exits, but the job's own code may have closed it long before.
            pause_s = pause_s if self._ended in watched else min(pause_s * 1.5, POLL_S)
            if 0 in ready:
                # The host sends nothing during a job, so input means that it has gone.
                raise SystemExit(1)
            if self._ended in ready:
                watched.remove(self._ended)
            clock.tick(is_frozen=self._stopped_at is not None)
            ending = self._poll()
            if ending is not None:
                return ending
            if protocol.progress_mark(folder) != mark:
                mark, deadline = protocol.progress_mark(folder), clock.awake_s + timeout_s
        return {"stopped": True} if has_stopped_process(self._pid) else {"timed_out": True}

    def end(self) -> None:
        """End the process and its own children."""
        os.close(self._ended)
        with contextlib.suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)
        if not self._is_gone:
            os.kill(self._pid, signal.SIGKILL)
            self.peak_resident = os.wait4(self._pid, 0)[2].ru_maxrss * 1024

    def _poll(self) -> dict[str, Any] | None:
        """Return how the process ended, or None if it is still worth waiting for."""
        changed, status, usage = os.wait4(self._pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if not changed:
            is_abandoned = self._stopped_at is not None and time.monotonic() > self._stopped_at + STOPPED_S
            return {"stopped": True} if is_abandoned else None
        if os.WIFSTOPPED(status) or os.WIFCONTINUED(status):
            self._stopped_at = time.monotonic() if os.WIFSTOPPED(status) else None
            return None
        self._is_gone, self.peak_resident = True, usage.ru_maxrss * 1024
        return {"signal": os.WTERMSIG(status)} if os.WIFSIGNALED(status) else {"code": os.WEXITSTATUS(status)}


def _isolate_job(folder: str) -> None:
    """Give this process a group of its own, the job's folder and the job's log."""
    os.setpgid(0, 0)
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    os.chdir(folder)
    log = os.open(protocol.LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    if sys.platform == "linux":
        LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        # When memory runs out, the kernel should take the cell and spare the host.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
