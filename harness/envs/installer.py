"""Decide which packages an environment gets, and install them with uv as of the release's date."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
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
from harness.envs.machine_faults import cause_of_error, cause_of_output
from harness.envs.processes import Processes
from harness.envs.pythons import Python, wheels_for
from harness.errors import MachineFault, Unavailable
from harness.files import hash_files, hash_values
from harness.frameworks import FRAMEWORKS

# These variables are removed, because they would change what is installed, or where, without changing the
# recipe.
UV_OVERRIDDEN = (
    *UV_INDEX_VARIABLES,
    *("UV_EXCLUDE_NEWER", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_RESOLUTION", "UV_REQUIRE_HASHES"),
    *("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_VENV_SEED"),
)


@dataclass(frozen=True)
class Installer:
    """Runs uv with the user's indexes and the shared cache of wheels."""

    downloads: Path
    scratch: Path
    processes: Processes
    program: str = field(default_factory=find_uv_bin)
    """The path of uv is found up front, because the search is not safe in two threads at once."""

    def install(self, spec: VirtualEnvSpec, recipe: Recipe, destination: Sequence[str]) -> str | None:
        """Install a recipe, or raise Unavailable. Return the date as of which it was resolved, if there was
        one.

        `destination` holds the arguments that tell uv where to install.
        """
        command = ["pip", "install", *destination, *_index_arguments(spec.indexes)]
        command += ["--only-binary", "numpy", "--only-binary", spec.release.package]
        if recipe.left_out:
            # The path is relative, because uv splits this argument at spaces.
            listing = f"{uuid.uuid4().hex}.txt"
            (self.scratch / listing).write_text("\n".join(recipe.left_out), encoding="utf-8")
            command += ["--excludes", listing]
        for cutoff in _cutoffs(recipe):
            problem = self.uv(spec.indexes, *command, *cutoff, "--", *recipe.requirements)
            # uv may have cached the index's page before this release was added.
            if problem and "no version of" in " ".join(problem.split()) and not is_offline():
                again = ("--refresh-package", spec.release.package)
                problem = self.uv(spec.indexes, *command, *cutoff, *again, "--", *recipe.requirements)
            if problem is None:
                return str(recipe.as_of) if cutoff else None
            if "No solution found" not in problem:
                break
        raise Unavailable(f"{spec.release.package} {spec.release.version} could not be installed: {problem}")

    def forget(self, indexes: Indexes, packages: Iterable[str]) -> None:
        """Remove packages from uv's cache, so that they are downloaded again."""
        if problem := self.uv(indexes, "cache", "clean", "--", *sorted(packages)):
            raise Unavailable(f"uv's cache holds damaged files, which could not be removed: {problem}")

    def uv(self, indexes: Indexes, *arguments: str) -> str | None:
        """Run uv, and return its error message without credentials, or None if it succeeded.

        Raise MachineFault if it failed for lack of disk, memory or threads.
        """
        variables = {name: value for name, value in os.environ.items() if name not in UV_OVERRIDDEN}
        variables.setdefault("UV_CACHE_DIR", str(self.downloads))
        variables.update(_index_variables(indexes))
        command = [self.program, "--quiet", "--color", "never", *arguments]
        try:
            status, output = self.processes.run(command, variables, self.scratch)
        except OSError as error:
            raise MachineFault(f"uv can't be started: {cause_of_error(error) or error}") from None
        if status == 0:
            return None
        problem = without_credentials(output.strip()) or f"uv ended with status {status}"
        if cause := cause_of_output(problem, str(self.scratch)):
            raise MachineFault(f"the environment could not be built: {cause}", problem)
        return problem


def _cutoffs(recipe: Recipe) -> Iterator[list[str]]:
    """Yield uv's arguments for each attempt to resolve the packages.

    The first attempt uses the release date. The second exempts the extra requirements, which may be newer.
    The last uses today's packages.
    """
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
    """Return the indexes as environment variables, because arguments would show credentials to every user."""

    def exists(url: str) -> bool:
        # pip ignores a missing folder, but uv fails on it.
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
    """Everything that decides what is installed in an environment. `name` ends with a hash of it."""

    name: str
    python: Python
    requirements: tuple[str, ...]
    extra_names: tuple[str, ...]
    left_out: tuple[str, ...]
    as_of: date | None
    """Dependencies are resolved as of this date. It is None if the index gives no upload times."""


def write_recipe(spec: VirtualEnvSpec, python: Python) -> Recipe:
    """Return the recipe for a release on one Python."""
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
    """Return a date by which numpy had wheels for a Python, three months after its October release."""
    return date(2012 + minor, 1, 20)
