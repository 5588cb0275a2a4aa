"""The files through which host and worker talk.

The host writes JOB in a new folder and sends that folder's name as a line of JSON on the worker's
stdin; an empty line ends it. The worker rings BELL on its original stdout when EXIT is written.
The pipes carry no data, because frameworks print.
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
READY = b"\ninfermatrix-ready\n"
MARK_S = 0.005
HEARTBEAT_S = 10.0
"""During a job the worker writes a byte this often, so that the host can tell it from a dead one."""

# Stages in which a raised exception is our own trouble (a full disk, say), and not the framework's.
OWN_STAGES = ("start", "save", "inspect")
SECOND_INPUT_STAGES = ("second-input", "second-unload")


def read_json(folder: str, name: str) -> Any:
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return json.load(file)


def write_json(folder: str, name: str, value: Any) -> None:
    path = os.path.join(folder, name)
    with open(path + ".tmp", "w", encoding="utf-8") as file:
        file.write(json.dumps(value, default=str))
    os.replace(path + ".tmp", path)


class Stages:
    """Notes each stage on entering it, so that a segfault has a stage too."""

    def __init__(self, folder: str) -> None:
        self._file = os.open(os.path.join(folder, STAGE), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self.current = ""
        self._next_mark = 0.0
        self.entered_at: dict[str, float] = {}

    def enter(self, stage: str) -> None:
        if stage != self.current:
            self.current = stage
            self.entered_at[stage] = time.perf_counter()
            os.write(self._file, stage.encode() + b"\n")
        elif time.perf_counter() > self._next_mark:
            self._next_mark = time.perf_counter() + MARK_S
            os.utime(self._file)


def progress_mark(folder: str) -> int:
    """Changes with every step of a job. The timeout is for one step, so that slow is not taken for hung."""
    try:
        return os.stat(os.path.join(folder, STAGE)).st_mtime_ns
    except OSError:
        return 0
