"""Gives the benchmarks the helpers that they share with the tests, which live in tests/support."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))


def __getattr__(name: str) -> ModuleType:
    """Import a helper on first use, so that `from support import buried` needs neither Dask nor a browser."""
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(name)
