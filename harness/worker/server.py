"""The worker's fork server. It imports the framework once, then gives every job a process of its own."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import json
import os
import platform
import resource
import select
import shutil
import signal
import sys
import time
import traceback
import warnings
from typing import Any, NoReturn

from . import protocol
from .inventory import installed_packages, last_changed
from .loading import load_adapter

PR_SET_PDEATHSIG = 1
POLL_S, EXIT_POLL_S = 0.05, 0.0002
START_S = 60.0
PRELOAD_AFTER = 8
"""The adapter's `preload` is called at this many untimed jobs. A timed job must see a first load's cost."""
LIBC = ctypes.CDLL(None)


def main(arguments: list[str]) -> None:
    """Serve jobs until the host sends an empty line. In `job` mode, run one job and exit.

    With `--spawn`, each job gets a new interpreter. With `--tidy`, a job's folder is removed at the next job.
    """
    mode, adapter_path, folder = arguments[:3]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    gc.disable()  # An import makes too little garbage to be worth collecting.
    if mode == "job":
        gc.enable()
        _run_job(load_adapter(adapter_path), folder)
    ready_fd = os.dup(1)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, _exit_server)
    adapter = _import_framework(adapter_path, folder)
    # The handler is set again, because Paddle installs a handler of its own on import.
    signal.signal(signal.SIGTERM, _exit_server)
    # A collection in a fork would copy every page that it looks at.
    gc.freeze()
    gc.enable()
    os.write(ready_fd, protocol.READY)
    job_folder, untimed = None, 0
    while adapter is not None:
        line = sys.stdin.buffer.readline()
        if not line.strip():
            break
        # The host has copied the last job's folder by now.
        if "--tidy" in arguments and job_folder is not None:
            shutil.rmtree(job_folder, ignore_errors=True)
        job_folder = json.loads(line)
        spawn_as = adapter_path if "--spawn" in arguments else None
        job = protocol.read_json(job_folder, protocol.JOB)
        untimed += job["purpose"] != "time"
        if untimed == PRELOAD_AFTER and job["purpose"] != "time":
            with contextlib.suppress(Exception):
                adapter.preload()
        ending = _supervise(adapter, job_folder, job["timeout_s"], ready_fd, spawn_as)
        protocol.write_json(job_folder, protocol.EXIT, ending)
        os.write(ready_fd, protocol.READY)
    os._exit(0)


def _exit_server(*_: object) -> NoReturn:
    raise SystemExit(1)


def _import_framework(adapter_path: str, folder: str) -> Any:
    """Import the adapter and describe the environment to the host. Return None if the import fails."""
    adapter = None
    try:
        adapter = load_adapter(adapter_path)
        importlib.import_module(".job", __package__)  # It is imported here once, and not in every fork.
        info = {
            "python": platform.python_version(),
            "build": adapter.version(),
            "module_file": adapter.module.__file__,
            "module_time": last_changed(adapter.module.__file__),
            "packages": installed_packages(),
        }
    except Exception as error:
        traceback.print_exc()
        adapter, info = None, {"error": f"{type(error).__name__}: {error}"}
    protocol.write_json(folder, protocol.WORKER_INFO, info)
    return adapter


def _supervise(
    adapter: Any, folder: str, timeout_s: float, ready_fd: int, spawn_as: str | None
) -> dict[str, Any]:
    """Run a job in a child process, and return how that process ended."""
    ended, held_by_child = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        # Forking is safe, because numpy's idle thread is the only other one so far.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        try:
            os.close(ready_fd)
            _isolate_job(folder)
            if spawn_as is None:
                _run_job(adapter, folder)
            os.set_inheritable(held_by_child, True)
            launcher = os.path.join(os.path.dirname(__file__), "launch.py")
            os.execv(sys.executable, [sys.executable, launcher, "job", spawn_as, folder])
        finally:
            os._exit(1)
    os.close(held_by_child)
    try:
        return _wait(pid, ended, ready_fd, folder, timeout_s)
    finally:
        os.close(ended)
        # The cell's own children end with it.
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def _wait(pid: int, ended: int, ready_fd: int, folder: str, timeout_s: float) -> dict[str, Any]:
    """Wait for the job's process, and kill it if one step takes longer than `timeout_s`."""
    watched, mark, deadline = [0, ended], 0, time.monotonic() + max(timeout_s, START_S)
    next_beat, pause_s = time.monotonic() + protocol.HEARTBEAT_S, EXIT_POLL_S
    while time.monotonic() < deadline:
        if time.monotonic() > next_beat:
            os.write(ready_fd, b".")
            next_beat = time.monotonic() + protocol.HEARTBEAT_S
        ready = select.select(watched, [], [], POLL_S if ended in watched else pause_s)[0]
        # The pipe closes when the job exits, but the job's own code may have closed it long before.
        pause_s = pause_s if ended in watched else min(pause_s * 1.5, POLL_S)
        if 0 in ready:
            # The host sends nothing during a job, so input means that it has gone.
            os.kill(pid, signal.SIGKILL)
            _exit_server()
        if ended in ready:
            watched.remove(ended)
        finished, status = os.waitpid(pid, os.WNOHANG)
        if finished and os.WIFSIGNALED(status):
            return {"signal": os.WTERMSIG(status)}
        if finished:
            return {"code": os.WEXITSTATUS(status)}
        if protocol.progress_mark(folder) != mark:
            mark, deadline = protocol.progress_mark(folder), time.monotonic() + timeout_s
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    return {"timed_out": True}


def _isolate_job(folder: str) -> None:
    """Give this process a group of its own, the job's folder and the job's log."""
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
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


def _run_job(adapter: Any, folder: str) -> NoReturn:
    from .job import run_job

    try:
        run_job(adapter, folder)
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
