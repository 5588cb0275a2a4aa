"""The worker's fork server. It imports the framework once, then gives every job a process of its own."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import gc
import importlib
import json
import os
import platform
import resource
import shutil
import signal
import sys
import traceback
from typing import Any, NoReturn

from . import protocol
from .inventory import installed_packages, last_changed
from .loading import load_adapter
from .machine import Watch
from .supervisor import ENDING_SIGNALS, supervise

PRELOAD_AFTER = 8
"""The adapter's `preload` is called at this many untimed jobs. A timed job must see a first load's cost."""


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
    try:
        _serve(adapter_path, folder, ready_fd, arguments[3:])
    except OSError as error:
        os.write(ready_fd, protocol.CANNOT_WRITE + str(error.strerror).encode() + b"\n")
        os._exit(1)
    os._exit(0)


def _serve(adapter_path: str, folder: str, ready_fd: int, options: list[str]) -> None:
    _put_interpreter_first(folder)
    _exit_on_signals()
    adapter = _import_framework(adapter_path, folder)
    # The handlers are set again, because Paddle installs its own on import.
    _exit_on_signals()
    # A collection in a fork would copy every page that it looks at.
    gc.freeze()
    gc.enable()
    os.write(ready_fd, protocol.READY)
    run = (
        functools.partial(_spawn_job, adapter_path)
        if "--spawn" in options
        else functools.partial(_run_job, adapter)
    )
    job_folder, untimed = None, 0
    while adapter is not None:
        line = sys.stdin.buffer.readline()
        if not line.strip():
            break
        # The host has copied the last job's folder by now.
        if "--tidy" in options and job_folder is not None:
            shutil.rmtree(job_folder, ignore_errors=True)
        job_folder = json.loads(line)
        job = protocol.read_json(job_folder, protocol.JOB)
        untimed += job["purpose"] != "time"
        if untimed == PRELOAD_AFTER and job["purpose"] != "time":
            with contextlib.suppress(Exception):
                adapter.preload()
        protocol.write_json(job_folder, protocol.EXIT, supervise(run, job, job_folder, ready_fd))
        os.write(ready_fd, protocol.READY)


def _exit_on_signals() -> None:
    """Turn a signal that asks the server to end into an exception, so that its job is ended with it."""

    def exit_server(number: int, _: object) -> NoReturn:
        raise SystemExit(128 + number)

    for number in ENDING_SIGNALS:
        signal.signal(number, exit_server)


def _import_framework(adapter_path: str, folder: str) -> Any:
    """Import the adapter and describe the environment to the host. Return None if the import fails."""
    adapter, watch = None, Watch()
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
        watch.sample(os.getpid())
        adapter = None
        info = {"error": f"{type(error).__name__}: {error}", "machine": watch.state(folder)._asdict()}
    protocol.write_json(folder, protocol.WORKER_INFO, info)
    return adapter


def _put_interpreter_first(folder: str) -> None:
    """Make `python`, and the commands installed beside it, mean this environment in a job's subprocesses."""
    first = [os.path.dirname(sys.executable)]
    names = ("python", "python3")
    # A folder such as /usr/bin may lack these names, or give them to another Python.
    if any(os.path.realpath(os.path.join(first[0], n)) != os.path.realpath(sys.executable) for n in names):
        first.insert(0, folder + "-bin")
        os.mkdir(first[0])
        for name in names:
            os.symlink(sys.executable, os.path.join(first[0], name))
    os.environ["PATH"] = os.pathsep.join([*first, os.environ.get("PATH", os.defpath)])
    os.environ.pop("VIRTUAL_ENV", None)
    if sys.prefix != sys.base_prefix:
        os.environ["VIRTUAL_ENV"] = sys.prefix


def _spawn_job(adapter_path: str, folder: str) -> NoReturn:
    launcher = os.path.join(os.path.dirname(__file__), "launch.py")
    os.execv(sys.executable, [sys.executable, launcher, "job", adapter_path, folder])


def _run_job(adapter: Any, folder: str) -> NoReturn:
    from .job import run_job

    status = protocol.JOB_FAILED
    try:
        status = run_job(adapter, folder)
    except BaseException:
        traceback.print_exc()
    finally:
        # The log may be on a full disk.
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)
