"""Lists what is installed in the worker's interpreter. Python 3.7 has no importlib.metadata."""

from __future__ import annotations

import os
import re
import sys

_METADATA_FOLDER = re.compile(r"([^-]+)-([^-]+?)(-py[\d.]+)?\.(dist|egg)-info")


def installed_packages() -> dict[str, str]:
    """Return the version of each distribution on `sys.path`, by its normalised name."""
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for match in filter(None, map(_METADATA_FOLDER.fullmatch, sorted(os.listdir(folder)))):
            packages.setdefault(re.sub(r"[_.]+", "-", match.group(1)).lower(), match.group(2))
    return packages


def last_changed(module_file: str) -> float:
    """Return when any loaded file of a package last changed. A rebuilt source build keeps its version."""
    files = [str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())]
    ours = [file for file in files if file.startswith(os.path.dirname(module_file)) and os.path.exists(file)]
    return max(map(os.path.getmtime, [module_file, *ours]))
