"""Importing numpy without a core spent on nothing."""

from __future__ import annotations

import importlib
import os

SPIN = "OPENBLAS_THREAD_TIMEOUT"


def import_numpy() -> None:
    """Its BLAS threads would spin for 2^28 cycles from the start, which costs half of the import again."""
    is_users = SPIN in os.environ
    os.environ.setdefault(SPIN, "20")
    try:
        importlib.import_module("numpy")
    finally:
        # A framework's own BLAS is left as it comes.
        if not is_users:
            del os.environ[SPIN]
