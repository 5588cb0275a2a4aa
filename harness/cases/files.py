"""Checks that any file of the user's gets before it is parsed."""

from __future__ import annotations

import os
from pathlib import Path

from harness.errors import BadInput, closest

LFS_HEADER = b"version https://git-lfs"


def check_file(path: Path, role: str) -> bytes:
    """Returns its first bytes."""
    if not os.path.exists(path):
        siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        match = closest(path.name, siblings, cutoff=0.75)
        hint = f"Did you mean '{match}'?" if match else "A path in a matrix is relative to the matrix file."
        raise BadInput(f"{role} {path} does not exist", hint)
    if not path.is_file():
        raise BadInput(f"{role} {path} is not a file", "Name the file itself.")
    try:
        with path.open("rb") as file:
            head = file.read(256)
    except OSError as error:
        raise BadInput(f"can't read {role} {path}: {error.strerror}", "Check its permissions.") from None
    if head.startswith(LFS_HEADER):
        raise BadInput(f"{role} {path} is a Git LFS pointer, not the file itself", "Run `git lfs pull`.")
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise BadInput(f"{role} {path} is a web page", "Download the raw file, not the page that shows it.")
    return head


def damaged(path: Path, what: str) -> BadInput:
    cause = f"{path} ({path.stat().st_size} bytes) is truncated, or is not {what}"
    return BadInput(cause, "Download or export it again.")


def check_weights(path: Path, least_bytes: int) -> None:
    check_file(path, "the weights file")
    if path.stat().st_size < least_bytes:
        cause = f"{path} is truncated: it has {path.stat().st_size} bytes, and the model needs {least_bytes}"
        raise BadInput(cause, "Download or export it again.")
