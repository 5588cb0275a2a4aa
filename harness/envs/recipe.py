"""Everything that decides what goes into a virtual environment."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.domain.plan import VirtualEnvSpec
from harness.envs.index_settings import without_credentials
from harness.envs.pythons import Python, wheels_for
from harness.files import hash_files, hash_values
from harness.frameworks import FRAMEWORKS


@dataclass(frozen=True)
class Recipe:
    name: str
    python: Python
    requirements: tuple[str, ...]
    extra_names: tuple[str, ...]
    left_out: tuple[str, ...]
    as_of: date | None
    """None where the index gives no upload times."""


def write_recipe(spec: VirtualEnvSpec, python: Python) -> Recipe:
    framework, release = FRAMEWORKS[spec.framework], spec.release
    needs_numpy1 = framework.needs_numpy1(release.version)
    wheels = wheels_for(release, python.minor)
    # A wheel in the user's folder may be their own build of a published version, so it comes first.
    local = next((wheel for wheel in wheels if wheel.local_path), None)
    pinned = local.local_path if local and local.local_path else f"{release.package}=={release.version}"
    files = [Path(text) for text in spec.requirements if os.path.isabs(text)]
    names = [
        canonicalize_name(Requirement(text).name) for text in spec.requirements if not os.path.isabs(text)
    ]
    # The date alone can't keep numpy 2 out: wheel folders and many private indexes have no dates.
    numpy = "numpy<2" if needs_numpy1 and "numpy" not in names else "numpy"
    requirements = (pinned, numpy, *spec.requirements)
    uploaded = max((wheel.uploaded for wheel in wheels if wheel.uploaded), default=None)
    as_of = max(uploaded.date() + timedelta(days=3), _first_usable(python.minor)) if uploaded else None
    key = hash_values(
        python.request,
        requirements,
        framework.left_out,
        as_of,
        local.identity if local else sorted({wheel.identity for wheel in wheels}),
        hash_files(filter(Path.is_file, files)),
        without_credentials(repr(spec.indexes)) if names else None,
    )
    name = f"{release.package}-{release.version}-py3.{python.minor}-{key[:12]}"
    return Recipe(name, python, requirements, tuple(names), framework.left_out, as_of)


def _first_usable(minor: int) -> date:
    """Python 3.N comes out each October, and its wheels of numpy within three months."""
    return date(2012 + minor, 1, 20)
