"""Files that several processes share: atomic writes, locks and content hashes."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import IO


def write_atomically(path: Path, text: str) -> None:
    """Write a file so that a reader, or a process that is killed, sees all of it or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def hash_files(paths: Iterable[Path]) -> str:
    """Return the SHA-256 of the files' bytes, end to end. For one file it is what `sha256sum` prints."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def hash_values(*values: object) -> str:
    """Return the SHA-256 of the values as JSON."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


POLL_S = 0.02


def try_lock(path: Path, *, shared: bool = False) -> IO[bytes] | None:
    """Lock a file, or return None if another process has it. Closing the returned file releases the lock."""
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
    """Wait for a lock. `while_waiting` is called between tries, and can give up by raising."""
    while (file := try_lock(path, shared=shared)) is None:
        while_waiting()
        time.sleep(POLL_S)
    return file


@cache
def code_fingerprint(*packages: str) -> str:
    """Hash the source of these subpackages of ours, or all of our source if none is named."""
    folders = [Path(__file__).parent / name for name in packages or [""]]
    return hash_files(sorted(path for folder in folders for path in folder.rglob("*.py")))
