"""Imports an adapter from its file, in an interpreter where its distribution is not installed."""

from __future__ import annotations

import importlib
import os
import sys
import types
from typing import Any

from .blas import import_numpy


def load_adapter(path: str) -> Any:
    """Return the class that the file at `path` names ADAPTER."""
    import_numpy()
    folder, filename = os.path.split(os.path.realpath(path))
    return importlib.import_module(f"{_package_for(folder)}.{os.path.splitext(filename)[0]}").ADAPTER


def _package_for(folder: str) -> str:
    """Register a folder as a package, so that its files can import each other, and return its name.

    The folder's `__init__.py` is not run, because it is the framework's description and needs the host.
    """
    if folder == os.path.dirname(os.path.realpath(__file__)):
        return str(__package__)
    name = "infermatrix_adapter_" + os.path.basename(folder)
    while name in sys.modules and sys.modules[name].__path__ != [folder]:
        name += "_"
    sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [folder]
    return name
