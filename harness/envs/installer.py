"""Running uv: a recipe's packages, as they stood on the release date, from the user's indexes."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from harness.domain.packages import Indexes
from harness.domain.plan import VirtualEnvSpec
from harness.envs.index_settings import UV_INDEX_VARIABLES, without_credentials
from harness.envs.listings import Source, is_offline
from harness.envs.processes import Processes
from harness.envs.pythons import Python, wheels_for
from harness.errors import Unavailable
from harness.files import hash_files, hash_values
from harness.frameworks import FRAMEWORKS

# These would change what is installed, or where, behind the recipe's back.
UV_OVERRIDDEN = (
    *UV_INDEX_VARIABLES,
    *("UV_EXCLUDE_NEWER", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_RESOLUTION", "UV_REQUIRE_HASHES"),
    *("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_VENV_SEED"),
)


@dataclass(frozen=True)
class Installer:
    downloads: Path
    scratch: Path
    processes: Processes
    program: str = field(default_factory=find_uv_bin)
    """Found at once, since two threads that look at the same time can trip each other."""

    def install(self, spec: VirtualEnvSpec, recipe: Recipe, destination: Sequence[str]) -> str | None:
        """Returns the date as of which it was resolved, if any."""
        command = ["pip", "install", *destination, *_index_arguments(spec.indexes)]
        command += ["--only-binary", "numpy", "--only-binary", spec.release.package]
        if recipe.left_out:
            # Relative, because uv splits this argument at spaces.
            listing = f"{uuid.uuid4().hex}.txt"
            (self.scratch / listing).write_text("\n".join(recipe.left_out), encoding="utf-8")
            command += ["--excludes", listing]
        for cutoff in _cutoffs(recipe):
            problem = self.uv(spec.indexes, *command, *cutoff, "--", *recipe.requirements)
            # uv may hold a page of the index from before this release was added.
            if problem and "no version of" in " ".join(problem.split()) and not is_offline():
                again = ("--refresh-package", spec.release.package)
                problem = self.uv(spec.indexes, *command, *cutoff, *again, "--", *recipe.requirements)
            if problem is None:
                return str(recipe.as_of) if cutoff else None
            if "No solution found" not in problem:
                break
        raise Unavailable(f"{spec.release.package} {spec.release.version} could not be installed: {problem}")

    def uv(self, indexes: Indexes, *arguments: str) -> str | None:
        """uv's complaint, if it failed."""
        variables = {name: value for name, value in os.environ.items() if name not in UV_OVERRIDDEN}
        variables.setdefault("UV_CACHE_DIR", str(self.downloads))
        variables.update(_index_variables(indexes))
        command = [self.program, "--quiet", "--color", "never", *arguments]
        status, output = self.processes.run(command, variables, self.scratch)
        return without_credentials(output.strip()) or f"uv ended with status {status}" if status else None


def _cutoffs(recipe: Recipe) -> Iterator[list[str]]:
    """The release date; then the same, sparing extra requirements that are newer; then today."""
    if recipe.as_of is not None:
        dated = ["--exclude-newer", f"{recipe.as_of}T23:59:59Z"]
        yield dated
        if recipe.extra_names:
            yield dated + [f"--exclude-newer-package={name}=false" for name in recipe.extra_names]
    yield []


def _index_arguments(indexes: Indexes) -> list[str]:
    arguments = ["--index-strategy", "first-index" if indexes.first_index_wins else "unsafe-best-match"]
    arguments += [f"--allow-insecure-host={host}" for host in indexes.trusted_hosts]
    return arguments + (["--no-index"] if indexes.no_index else [])


def _index_variables(indexes: Indexes) -> dict[str, str]:
    """Variables, since arguments would show credentials to every user of the machine."""

    def exists(url: str) -> bool:
        # pip passes over a folder that is missing, and uv fails on it.
        folder = Source(url).folder
        return folder is None or folder.exists()

    variables = {
        "UV_DEFAULT_INDEX": indexes.index_url,
        "UV_INDEX": " ".join(filter(exists, indexes.extra_index_urls)),
        "UV_FIND_LINKS": ",".join(filter(exists, indexes.find_links)),
        "SSL_CERT_FILE": indexes.certificate,
    }
    return {name: value for name, value in variables.items() if value}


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
