"""The files through which the host and the worker talk.

The host writes JOB in a new folder, and sends the folder's name as a line of JSON to the worker's stdin.
An empty line ends the worker. Once it has written EXIT, the worker writes READY to its original stdout.
The pipes carry no results, because frameworks print to them. Only a worker that can't write its files
sends a line that starts with CANNOT_WRITE and gives the reason.
"""

from __future__ import annotations

import json
import os
import time
from typing import Any

WORKER_INFO = "worker.json"
JOB = "job.json"
STAGE = "stage"
RESULT = "result.json"
EXIT = "exit.json"
LOG = "log.txt"
EVALUATOR = "evaluator"
"""The adapter for ONNX's reference evaluator, which runs in the host's own interpreter."""
EXPORTED = "exported.onnx"
"""The file that PyTorch's exporter adapter writes in the job's folder."""
READY = b"\ninfermatrix-ready\n"
CANNOT_WRITE = b"\ninfermatrix-cannot-write "
JOB_FAILED, JOB_CANNOT_WRITE = 1, 74
"""A job exits with the first status if RESULT holds a failure, and with the second if it can't write it."""
MARK_S = 0.005
"""Progress within a stage is marked at most this often."""
HEARTBEAT_S = 10.0
"""During a job the worker writes a byte this often, so that the host can tell it from a dead one."""

# An exception in one of these stages is the worker's problem, such as a full disk, and not the framework's.
OWN_STAGES = ("start", "save", "inspect")
SECOND_INPUT_STAGES = ("second-input", "second-unload")


def read_json(folder: str, name: str) -> Any:
    """Return the value in one of a folder's JSON files."""
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return json.load(file)


def write_json(folder: str, name: str, value: Any) -> None:
    """Write a JSON file so that a reader sees all of it or none of it."""
    path = os.path.join(folder, name)
    with open(path + ".tmp", "w", encoding="utf-8") as file:
        file.write(json.dumps(value, default=str))
    os.replace(path + ".tmp", path)


class Stages:
    """Records each stage of a job on entering it, so that even a segfault can be placed in a stage."""

    def __init__(self, folder: str) -> None:
        self._file = os.open(os.path.join(folder, STAGE), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self.current = ""
        self._next_mark = 0.0
        self.entered_at: dict[str, float] = {}

    def enter(self, stage: str) -> None:
        """Record a new stage. Entering the current stage again marks progress within it."""
        if stage != self.current:
            self.current = stage
            self.entered_at[stage] = time.perf_counter()
            os.write(self._file, stage.encode() + b"\n")
        elif time.perf_counter() > self._next_mark:
            self._next_mark = time.perf_counter() + MARK_S
            os.utime(self._file)


def progress_mark(folder: str) -> int:
    """Return a number that changes with each step of a job.

    The timeout applies to one step, so that a slow job is not mistaken for a hung one.
    """
    try:
        return os.stat(os.path.join(folder, STAGE)).st_mtime_ns
    except OSError:
        return 0


class AwakeClock:
    """Counts the seconds in which this process was running, so that a pause never uses up a timeout.

    The caller calls `tick` about every `poll_s`. A much longer gap means that the process was frozen, as by
    SIGSTOP, `docker pause` or a suspended machine.
    """

    def __init__(self, poll_s: float) -> None:
        self._longest_gap_s = 4 * poll_s
        self._last = time.monotonic()
        self.awake_s = self.frozen_s = 0.0

    def tick(self, is_frozen: bool = False) -> None:
        """Count the time since the last tick. With `is_frozen`, all of it counts as frozen."""
        now = time.monotonic()
        gap, self._last = now - self._last, now
        awake = 0.0 if is_frozen else min(gap, self._longest_gap_s)
        self.awake_s += awake
        self.frozen_s += gap - awake
