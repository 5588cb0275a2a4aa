"""Parse the values that several sections of a matrix share: names, paths, versions and requirements."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from harness import versions
from harness.errors import BadInput, closest
from harness.frameworks.values import BOOLEAN_WORDS
from harness.matrix.document import Document

MAX_NAME_LENGTH = 200


@contextmanager
def at(document: Document, *path: str | int) -> Iterator[None]:
    """Make any BadInput that is raised in the block point to the line of the value at `path`."""
    try:
        yield
    except BadInput as error:
        raise error.at(document.locate(*path)) from None


def check_name(name: str) -> str:
    """Return a case's, block's or config's name, unless it is blank, unprintable or too long."""
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise BadInput(f"{name[:40]!r} can't be a name", f"Use 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def device_name(typed: str) -> str:
    """Normalise a device's name, so that `CUDA:1` becomes `cuda.1`."""
    return typed.lower().replace(":", ".")


def local_path(typed: str, document: Document) -> Path:
    """Resolve a path against the matrix's folder.

    Backslashes count as separators if only that finds the file.
    """
    path = document.folder / os.path.expanduser(typed)
    as_on_windows = document.folder / typed.replace("\\", "/")
    return as_on_windows if not os.path.exists(path) and os.path.exists(as_on_windows) else path


def typed_version(typed: str) -> str:
    """Normalise a release, a range or a keyword such as `latest`, or raise BadInput."""
    text = typed.strip().lower()
    if len(text) > MAX_NAME_LENGTH or not versions.is_valid(text):
        keyword = closest(text, (versions.LATEST, versions.ALL))
        hint = 'Write a release (1.20 or 1.20.1), a range (">=1.19,<1.22"), latest or all.'
        raise BadInput(f"'{typed}' is not a version", f"Did you mean '{keyword}'?" if keyword else hint)
    return text


def requirement(typed: str, document: Document) -> str:
    """Check a pip requirement and return it. A local wheel is returned as an absolute path."""
    if typed.endswith(".whl") and "://" not in typed:
        if not os.path.isfile(path := local_path(typed, document)):
            raise BadInput(f"the wheel {path} does not exist", "A path is relative to the matrix file.")
        return str(path)
    try:
        Requirement(typed)
    except InvalidRequirement:
        hint = 'Write it as for pip, in quotes if it has a comma: "numpy>=1.24,<2".'
        raise BadInput(f"'{typed}' is not a requirement", hint) from None
    return typed


def as_value(typed: Any) -> Any:
    """Convert text that spells a number or a boolean, at any depth. The parser keeps all scalars as text."""
    if isinstance(typed, list):
        return list(map(as_value, typed))
    if isinstance(typed, dict):
        return {key: as_value(value) for key, value in typed.items()}
    for kind in (int, float):
        with suppress(ValueError, TypeError):
            return kind(typed)
    return BOOLEAN_WORDS.get(typed.lower(), typed) if isinstance(typed, str) else typed
