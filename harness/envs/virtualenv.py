"""Build a release's virtual environment with uv, and keep it in the cache."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from harness.domain.plan import VirtualEnvSpec
from harness.envs.base import Environment
from harness.envs.cache import Cache, disk_usage
from harness.envs.index_settings import without_credentials
from harness.envs.installer import Installer, Recipe, write_recipe
from harness.envs.local_transport import LocalTransport
from harness.envs.pythons import choose_python
from harness.envs.transport import WorkerInfo
from harness.errors import Unavailable
from harness.files import lock, try_lock
from harness.frameworks import FRAMEWORKS
from harness.log import LOG, log_duration

RECIPE_FILE = "recipe.json"
# These would let the caller's packages in, or make every start compile the framework again.
CALLER_ONLY = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONWARNINGS", "VIRTUAL_ENV")


class VirtualEnv(Environment):
    """A cached virtual environment. A shared lock keeps it from being evicted while a run uses it."""

    kind = "venv"

    def __init__(
        self, spec: VirtualEnvSpec, cache: Cache, installer: Installer, say: Callable[[str], None]
    ) -> None:
        self._spec = spec
        self._cache = cache
        self._installer = installer
        self._processes = installer.processes
        self._say = say
        self._framework = FRAMEWORKS[spec.framework]
        self._use_lock: IO[bytes] | None = None
        self._is_fresh = False
        self._folder = Path()
        self.label = f"{spec.release.package} {spec.release.version}"

    def prepare(self) -> None:
        recipe = write_recipe(self._spec, choose_python(self._spec))
        self._folder = self._cache.environments / recipe.name
        self._use_lock = lock(self._lock_path("use"), shared=True, while_waiting=self._processes.check)
        with lock(self._lock_path("build"), while_waiting=self._processes.check):
            if not ((self._folder / RECIPE_FILE).exists() and _python_in(self._folder).exists()):
                with (
                    lock(self._cache.installing, shared=True, while_waiting=self._processes.check),
                    log_duration("built the environment %s", recipe.name),
                ):
                    self._build(recipe)
                # The size counts twice, in case the wheels were copied from uv's cache and not linked.
                self._cache.note_size(2 * disk_usage([self._folder]))
            else:
                LOG.info("reused the environment %s from the cache", recipe.name)
        os.utime(self._folder)  # Eviction removes the environments with the oldest times first.

    def rebuild(self) -> bool:
        """Rebuild a cached environment, which may have been damaged since it was made, unless another run
        uses it.
        """
        if self._is_fresh:
            return False
        self.close()
        if alone := try_lock(self._lock_path("use")):
            with alone:
                (self._folder / RECIPE_FILE).unlink(missing_ok=True)
        self.prepare()
        return self._is_fresh

    def transport(self, variables: Mapping[str, str]) -> LocalTransport:
        inherited = {name: value for name, value in os.environ.items() if name not in CALLER_ONLY}
        merged = {**inherited, **self._framework.variables, **variables}
        return LocalTransport(str(_python_in(self._folder)), self._framework.adapter, merged, self._processes)

    def release_in(self, info: WorkerInfo) -> tuple[str, str]:
        release = self._spec.release
        # Two distributions of one framework overwrite each other's files.
        conflicting = [
            name for name in self._framework.packages if name in info.packages and name != release.package
        ]
        if conflicting:
            raise Unavailable(
                f"the requirements put {conflicting[0]} beside {self.label}, and they overwrite each other"
            )
        if not Path(info.module_file).resolve().is_relative_to(self._folder.resolve()):
            raise Unavailable(f"{info.module_file} was imported in place of {self.label}")
        return release.package, release.version

    def provenance(self) -> dict[str, str | None]:
        as_of = json.loads((self._folder / RECIPE_FILE).read_bytes())["as_of"]
        return {"resolved_as_of": as_of, "cached_as": self._folder.name}

    def close(self) -> None:
        if self._use_lock is not None:
            self._use_lock.close()

    def _lock_path(self, purpose: str) -> Path:
        return self._cache.lock_of(self._folder, purpose)

    def _build(self, recipe: Recipe) -> None:
        """Build in a scratch folder and then move it into place, so that a killed build leaves nothing half
        made.
        """
        self._say(f"building {self.label}")
        draft = self._installer.scratch / uuid.uuid4().hex
        python = recipe.python.request
        create = ("venv", "--relocatable", "--no-project", "--python", python, str(draft))
        if problem := self._installer.uv(self._spec.indexes, *create):
            raise Unavailable(
                f"{self.label} needs Python 3.{recipe.python.minor}, and none could be found or downloaded. "
                f"Install it, with pyenv or `uv python install`.",
                problem,
            )
        as_of = self._installer.install(self._spec, recipe, ["--python", str(_python_in(draft))])
        record = {"requirements": [without_credentials(text) for text in recipe.requirements], "as_of": as_of}
        (draft / RECIPE_FILE).write_text(json.dumps(record), encoding="utf-8")
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.parent.mkdir(exist_ok=True)
        draft.rename(self._folder)
        self._is_fresh = True


def _python_in(folder: Path) -> Path:
    return folder / "bin" / "python"
