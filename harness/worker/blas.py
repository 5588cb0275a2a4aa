"""Imports numpy without letting its BLAS threads spin."""

from __future__ import annotations

import importlib
import os

SPIN_VARIABLE = "OPENBLAS_THREAD_TIMEOUT"


def import_numpy() -> None:
    """Import numpy with a short spin. The default, 2^28 cycles, adds half to the import's CPU time."""
    was_set = SPIN_VARIABLE in os.environ
    os.environ.setdefault(SPIN_VARIABLE, "20")
    try:
        importlib.import_module("numpy")
    finally:
        # A framework's own copy of OpenBLAS keeps its default.
        if not was_set:
            del os.environ[SPIN_VARIABLE]
