"""The packages that an interpreter can see. Python 3.7 has no importlib.metadata."""

from __future__ import annotations

import os
import re
import sys

_METADATA_FOLDER = re.compile(r"([^-]+)-([^-]+?)(-py[\d.]+)?\.(dist|egg)-info")


def installed_packages() -> dict[str, str]:
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for match in filter(None, map(_METADATA_FOLDER.fullmatch, sorted(os.listdir(folder)))):
            packages.setdefault(re.sub(r"[_.]+", "-", match.group(1)).lower(), match.group(2))
    return packages


def last_changed(module_file: str) -> float:
    """When any loaded part of a package last changed: a source build keeps its version as it is rebuilt."""
    files = [str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())]
    ours = [file for file in files if file.startswith(os.path.dirname(module_file)) and os.path.exists(file)]
    return max(map(os.path.getmtime, [module_file, *ours]))
