"""Choose a Python that a release has a wheel for, and find it on this machine."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename

from harness import versions
from harness.domain.packages import Release, Wheel
from harness.domain.plan import VirtualEnvSpec
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS

OLDEST_MINOR = 7
NEWEST_WITH_NUMPY1 = 12


@dataclass(frozen=True)
class Python:
    """The Python 3.`minor` that an environment is built on."""

    minor: int
    request: str
    """This is a path, or a version that uv must find or download."""


def wheels_for(release: Release, minor: int) -> list[Wheel]:
    """Return the release's wheels that can be installed on Python 3.`minor`."""
    return [wheel for wheel in release.wheels if _fits(wheel, minor)]


def _fits(wheel: Wheel, minor: int) -> bool:
    try:
        if f"3.{minor}.99" not in SpecifierSet(wheel.requires_python or ""):
            return False
    except InvalidSpecifier:
        pass
    for tag in parse_wheel_filename(wheel.filename)[3]:
        built = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
        if built is None or tag.abi.endswith("t"):
            continue
        or_newer = built[1] == "py" or tag.abi == "abi3"
        if int(built[2] or 0) == minor or (or_newer and int(built[2] or 0) < minor):
            return True
    return False


def fitting_minors(spec: VirtualEnvSpec) -> list[int]:
    """Return the minor versions of Python that the release has a wheel for, nearest to the running one first.

    If the block names a Python, only that one is returned. Unavailable is raised if none fits.
    """
    release, own = spec.release, sys.version_info.minor
    fitting = [minor for minor in range(OLDEST_MINOR, own + 6) if wheels_for(release, minor)]
    name = f"{release.package} {release.version}"
    if not fitting:
        raise Unavailable(f"{name} has no wheel for this platform")
    if spec.python is not None:
        if (asked := int(spec.python.split(".")[1])) not in fitting:
            listing = ", ".join(f"3.{minor}" for minor in fitting)
            raise Unavailable(f"{name} has no wheel for Python {spec.python}, only for {listing}")
        return [asked]
    if FRAMEWORKS[spec.framework].needs_numpy1(release.version):
        fitting = [minor for minor in fitting if minor <= NEWEST_WITH_NUMPY1] or fitting
    return sorted(fitting, key=lambda minor: abs(minor - own))


def choose_python(spec: VirtualEnvSpec) -> Python:
    """Return the best Python that is installed, or else the best one for uv to download."""
    minors = fitting_minors(spec)
    for minor in minors:
        if path := find_python(spec.python or f"3.{minor}"):
            return Python(minor, path)
    return Python(minors[0], spec.python or f"3.{minors[0]}")


@cache
def find_python(version: str) -> str | None:
    """Return the path of a Python of this version: the running one, one of pyenv's or one on PATH.

    uv can't find pyenv's Pythons, because their shims fail for all but the active one.
    """
    if versions.matches(version, "{}.{}.{}".format(*sys.version_info[:3])):
        return os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    for folder in sorted(pyenv.glob("3.*"), key=lambda path: versions.sort_key(path.name), reverse=True):
        if versions.matches(version, folder.name) and (folder / "bin" / "python").exists():
            return str(folder / "bin" / "python")
    on_path = shutil.which("python" + ".".join(version.split(".")[:2]))
    if on_path is None:
        return None
    probe = "import platform, sys; print(platform.python_version(), sys.executable)"
    answer = subprocess.run([on_path, "-c", probe], capture_output=True, text=True, check=False)
    found, _, path = answer.stdout.strip().partition(" ")
    return os.path.realpath(path) if versions.matches(version, found) else None
