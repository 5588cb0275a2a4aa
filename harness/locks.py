"""Shared and exclusive locks between processes. The kernel drops them when the holder dies."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

POLL_S = 0.02


def try_lock(path: Path, *, shared: bool = False) -> IO[bytes] | None:
    """The lock is held until the returned file is closed."""
    try:
        file = open(path, "ab", buffering=0)  # noqa: SIM115
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = open(path, "ab", buffering=0)  # noqa: SIM115
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def lock(path: Path, *, shared: bool = False, while_waiting: Callable[[], None] = lambda: None) -> IO[bytes]:
    """Polls, so that `while_waiting` can give up by raising."""
    while (file := try_lock(path, shared=shared)) is None:
        while_waiting()
        time.sleep(POLL_S)
    return file
