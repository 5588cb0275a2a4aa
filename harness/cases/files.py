"""Check a user's file for common mistakes before it is parsed."""

from __future__ import annotations

import os
from pathlib import Path

from harness.errors import BadInput, closest

LFS_HEADER = b"version https://git-lfs"


def check_file(path: Path, role: str) -> bytes:
    """Return the first bytes of a file, or raise BadInput if it can't be the file that the user meant.

    It may be missing or unreadable, or be a Git LFS pointer or a web page. `role` names it in the message.
    """
    if not os.path.exists(path):
        siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        match = closest(path.name, siblings, cutoff=0.75)
        rule = "A relative path starts from the current folder or, in a matrix, from the matrix file's."
        hint = f"Did you mean '{match}'?" if match else rule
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
    """Return the error for a file that does not parse as `what`, such as "an ONNX model"."""
    cause = f"{path} ({path.stat().st_size} bytes) is truncated, or is not {what}"
    return BadInput(cause, "Download or export it again.")


def check_weights(path: Path, least_bytes: int) -> None:
    """Raise BadInput if a weights file is missing, or is shorter than the model needs."""
    check_file(path, "the weights file")
    if path.stat().st_size < least_bytes:
        cause = f"{path} is truncated: it has {path.stat().st_size} bytes, and the model needs {least_bytes}"
        raise BadInput(cause, "Download or export it again.")
