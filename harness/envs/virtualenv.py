"""A cached virtual environment, made by uv, with its dependencies as they stood on its release date."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

from uv import find_uv_bin

from harness.domain.packages import Indexes
from harness.domain.plan import VirtualEnvSpec
from harness.envs.cache import Cache
from harness.envs.client import Hello, Launch
from harness.envs.index_settings import UV_INDEX_VARIABLES, without_credentials
from harness.envs.listings import Source
from harness.envs.processes import Processes
from harness.envs.recipe import Recipe, write_recipe
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.locks import lock, try_lock

RECIPE_FILE = "recipe.json"
# These would let the caller's packages in, or make every start compile the framework again.
CALLER_ONLY = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONWARNINGS", "VIRTUAL_ENV")
# These would change what is installed, or where, behind the recipe's back.
UV_OVERRIDDEN = (
    *UV_INDEX_VARIABLES,
    *("UV_EXCLUDE_NEWER", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_RESOLUTION", "UV_REQUIRE_HASHES"),
    *("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_VENV_SEED"),
)


class VirtualEnv:
    kind = "venv"

    def __init__(
        self,
        spec: VirtualEnvSpec,
        cache: Cache,
        scratch: Path,
        processes: Processes,
        say: Callable[[str], None],
    ) -> None:
        self._spec = spec
        self._cache = cache
        self._scratch = scratch
        self._processes = processes
        self._say = say
        self._framework = FRAMEWORKS[spec.framework]
        self._lease: IO[bytes] | None = None
        self._is_fresh = False
        self._folder = Path()
        self.label = f"{spec.release.package} {spec.release.version}"

    def prepare(self) -> None:
        recipe = write_recipe(self._spec)
        self._folder = self._cache.environments / recipe.name
        self._lease = lock(self._lock_path("use"), shared=True, while_waiting=self._processes.check)
        with lock(self._lock_path("build"), while_waiting=self._processes.check):
            if not ((self._folder / RECIPE_FILE).exists() and _python_in(self._folder).exists()):
                self._build(recipe)

    def rebuild(self) -> bool:
        """A cached environment may have been damaged since it was made. One in use elsewhere is left."""
        if self._is_fresh:
            return False
        self.close()
        if alone := try_lock(self._lock_path("use")):
            with alone:
                (self._folder / RECIPE_FILE).unlink(missing_ok=True)
        self.prepare()
        return self._is_fresh

    def launch(self, variables: Mapping[str, str]) -> Launch:
        inherited = {name: value for name, value in os.environ.items() if name not in CALLER_ONLY}
        merged = {**inherited, **self._framework.variables, **variables}
        return Launch(str(_python_in(self._folder)), self._framework.adapter, merged)

    def release_in(self, hello: Hello) -> tuple[str, str]:
        release = self._spec.release
        # Two distributions of one framework overwrite each other's files.
        rivals = [
            name for name in self._framework.packages if name in hello.packages and name != release.package
        ]
        if rivals:
            raise Unavailable(
                f"the requirements put {rivals[0]} beside {self.label}, and they overwrite each other"
            )
        if not Path(hello.module_file).resolve().is_relative_to(self._folder.resolve()):
            raise Unavailable(f"{hello.module_file} was imported in place of {self.label}")
        return release.package, release.version

    def resolved_as_of(self) -> str | None:
        as_of: str | None = json.loads((self._folder / RECIPE_FILE).read_bytes())["as_of"]
        return as_of

    def close(self) -> None:
        if self._lease is not None:
            self._lease.close()

    def _lock_path(self, purpose: str) -> Path:
        return self._cache.locks / f"{self._folder.name}.{purpose}"

    def _build(self, recipe: Recipe) -> None:
        """Built aside and moved into place, so that a killed build leaves nothing half made."""
        self._say(f"building {self.label}")
        draft = self._scratch / uuid.uuid4().hex
        python = recipe.python.request
        if problem := self._uv("venv", "--relocatable", "--no-project", "--python", python, str(draft)):
            raise Unavailable(
                f"{self.label} needs Python 3.{recipe.python.minor}, and none could be found or downloaded. "
                f"Install it, with pyenv or `uv python install`.",
                problem,
            )
        as_of = self._install(recipe, draft)
        record = {"requirements": [without_credentials(text) for text in recipe.requirements], "as_of": as_of}
        (draft / RECIPE_FILE).write_text(json.dumps(record), encoding="utf-8")
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.parent.mkdir(exist_ok=True)
        draft.rename(self._folder)
        self._is_fresh = True

    def _install(self, recipe: Recipe, draft: Path) -> str | None:
        command = ["pip", "install", "--python", str(_python_in(draft))]
        command += ["--only-binary", "numpy", "--only-binary", self._spec.release.package]
        if recipe.left_out:
            (draft / "left-out.txt").write_text("\n".join(recipe.left_out), encoding="utf-8")
            # Relative, because uv splits this argument at spaces.
            command += ["--excludes", f"{draft.name}/left-out.txt"]
        command += _index_arguments(self._spec.indexes)
        for cutoff in _cutoffs(recipe):
            problem = self._uv(*command, *cutoff, "--", *recipe.requirements)
            if problem is None:
                return str(recipe.as_of) if cutoff else None
            if "No solution found" not in problem:
                break
        raise Unavailable(f"{self.label} could not be installed: {problem}")

    def _uv(self, *arguments: str) -> str | None:
        """uv's complaint, if it failed."""
        variables = {name: value for name, value in os.environ.items() if name not in UV_OVERRIDDEN}
        variables.setdefault("UV_CACHE_DIR", str(self._cache.downloads))
        variables.update(_index_variables(self._spec.indexes))
        command = [find_uv_bin(), "--quiet", "--color", "never", *arguments]
        status, output = self._processes.run(command, variables, self._scratch)
        return without_credentials(output.strip()) or f"uv ended with status {status}" if status else None


def _python_in(folder: Path) -> Path:
    return folder / "bin" / "python"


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
