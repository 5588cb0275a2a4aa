"""Build a release's virtual environment with uv, and keep it in the cache."""

from __future__ import annotations

import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from harness.domain.plan import VirtualEnvSpec
from harness.envs.base import Environment
from harness.envs.cache import Cache, disk_usage
from harness.envs.index_settings import without_credentials
from harness.envs.installer import Installer, write_recipe
from harness.envs.integrity import find_damage, records_in
from harness.envs.listings import is_offline
from harness.envs.local_transport import LocalTransport
from harness.envs.machine_faults import cause_of_error
from harness.envs.pythons import choose_python
from harness.envs.transport import WorkerInfo
from harness.errors import MachineFault, Unavailable
from harness.files import lock, try_lock
from harness.frameworks import FRAMEWORKS
from harness.log import LOG, log_duration

RECIPE_FILE = "recipe.json"
CHECKED_FILE = "checked"
"""The time of this empty file is when every file's content was last found to be right."""
CHECK_EVERY_S = 5.0
"""Failures that follow each other more closely than this share one check of the files."""
CLOCK_LAG_NS = 20_000_000
# These would let the caller's packages in, or make every start compile the framework again.
CALLER_ONLY = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONWARNINGS", "VIRTUAL_ENV")


class _Record(BaseModel):
    """What RECIPE_FILE says about a finished build."""

    requirements: list[str]
    as_of: str | None
    records: list[str] = []
    """The RECORD of each installed package, so that the loss of a whole package shows."""
    unlike_record: list[str] = []
    """The files that differ from their RECORD even in a new download, because the wheel was made so."""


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
        self._built_at = 0
        self._next_check = 0.0
        self.label = f"{spec.release.package} {spec.release.version}"

    def prepare(self) -> None:
        self._recipe = write_recipe(self._spec, choose_python(self._spec))
        self._folder = self._cache.environments / self._recipe.name
        self._use_lock = lock(self._lock_path("use"), shared=True, while_waiting=self._processes.check)
        with self._build_lock():
            if not self._folder.exists():
                self._build()
            elif damage := self._damage(thorough=False):
                self._build(damage)
            else:
                LOG.info("reused the environment %s from the cache", self._recipe.name)
            self._built_at = self._recipe_time()
        os.utime(self._folder)  # Eviction removes the environments with the oldest times first.

    def repair(self) -> bool:
        if time.monotonic() < self._next_check:
            return False
        with self._build_lock():
            if damage := self._damage(thorough=True):
                self._build(damage)
            # Another run may have repaired it since this run's workers imported it.
            was_built_at, self._built_at = self._built_at, self._recipe_time()
        self._next_check = time.monotonic() + CHECK_EVERY_S
        return self._built_at != was_built_at

    def rebuild(self) -> bool:
        """Rebuild a cached environment that fails for no visible reason, unless another run uses it."""
        if self._is_fresh:
            return False
        self.close()
        try:
            if alone := try_lock(self._lock_path("use")):
                with alone, self._build_lock():
                    self._build()
                    self._built_at = self._recipe_time()
        finally:
            self._use_lock = lock(self._lock_path("use"), shared=True, while_waiting=self._processes.check)
        return self._is_fresh

    @property
    def requirements(self) -> tuple[str, ...]:
        return tuple(map(without_credentials, self._spec.requirements))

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

    def _build_lock(self) -> IO[bytes]:
        return lock(self._lock_path("build"), while_waiting=self._processes.check)

    def _recipe_time(self) -> int:
        return (self._folder / RECIPE_FILE).stat().st_mtime_ns

    def _damage(self, *, thorough: bool) -> str | None:
        """Say what is wrong with the environment's files, if anything is.

        Every file's size is checked, and so is the content of any that was written after the build. With
        `thorough`, so is the content of any that has not been read since it last changed.
        """
        try:
            record = _Record.model_validate_json((self._folder / RECIPE_FILE).read_bytes())
        except (FileNotFoundError, ValueError):
            return f"{RECIPE_FILE} can't be read"
        if not os.access(_python_in(self._folder), os.X_OK) or not (self._folder / "pyvenv.cfg").exists():
            return "its Python is missing"
        stamp, built_at, started = self._folder / CHECKED_FILE, self._recipe_time(), time.time_ns()
        checked_at = stamp.stat().st_mtime_ns if stamp.exists() else 0

        def needs_hash(file: os.stat_result) -> bool:
            return (
                file.st_ctime_ns >= checked_at if thorough else file.st_mtime_ns > max(built_at, checked_at)
            )

        damage = find_damage(self._folder, record.records or records_in(self._folder), needs_hash)
        if damage := [each for each in damage if each.path not in record.unlike_record]:
            return str(damage[0])
        if thorough:
            # The stamp only saves work, so a full disk may go without it. A file's times lag the clock.
            with suppress(OSError):
                stamp.touch()
                os.utime(stamp, ns=(started - CLOCK_LAG_NS, started - CLOCK_LAG_NS))
        return None

    def _build(self, damage: str | None = None) -> None:
        """Build in a scratch folder and then move it into place, so that a failed build changes nothing."""
        self._say(f"rebuilding {self.label}, because {damage}" if damage else f"building {self.label}")
        draft, replaced = (self._installer.scratch / uuid.uuid4().hex for _ in range(2))
        try:
            with (
                lock(self._cache.installing, shared=True, while_waiting=self._processes.check),
                log_duration("built the environment %s", self._recipe.name),
            ):
                record = self._install_soundly(draft, is_suspect=self._folder.exists())
            (draft / RECIPE_FILE).write_text(record.model_dump_json(), encoding="utf-8")
            self._folder.parent.mkdir(exist_ok=True)
            if self._folder.exists():
                self._folder.rename(replaced)
            draft.rename(self._folder)
            # The size counts twice, in case the wheels were copied from uv's cache and not linked.
            self._cache.note_size(2 * disk_usage([self._folder]))
        except OSError as error:
            if cause := cause_of_error(error):
                raise MachineFault(f"{self.label} could not be installed: {cause}") from None
            raise
        finally:
            for folder in (draft, replaced):
                shutil.rmtree(folder, ignore_errors=True)
        self._is_fresh = True

    def _install_soundly(self, draft: Path, *, is_suspect: bool) -> _Record:
        """Install the recipe, and download again any package whose files come out damaged.

        uv links files from its cache, so damage to one environment is also in that cache.
        """
        as_of = self._install(draft)
        damage = find_damage(draft, records_in(draft), lambda _: is_suspect)
        if damage and is_offline():
            raise Unavailable(f"{self.label} is damaged ({damage[0]}), and UV_OFFLINE forbids a download")
        if damage:
            LOG.info("downloading %s again, because %s", damage[0].package, damage[0])
            self._installer.forget(self._spec.indexes, {each.package for each in damage})
            shutil.rmtree(draft)
            as_of = self._install(draft)
            damage = find_damage(draft, records_in(draft), lambda _: True)
        return _Record(
            requirements=[without_credentials(text) for text in self._recipe.requirements],
            as_of=as_of,
            records=records_in(draft),
            unlike_record=[each.path for each in damage],
        )

    def _install(self, draft: Path) -> str | None:
        python = self._recipe.python
        create = ("venv", "--relocatable", "--no-project", "--python", python.request, str(draft))
        if problem := self._installer.uv(self._spec.indexes, *create):
            if os.path.isabs(python.request):
                raise Unavailable(f"no environment for {self.label} could be made: {problem}")
            raise Unavailable(
                f"{self.label} needs Python 3.{python.minor}, and none could be found or downloaded. "
                f"Install it, with pyenv or `uv python install`.",
                problem,
            )
        return self._installer.install(self._spec, self._recipe, ["--python", str(_python_in(draft))])


def _python_in(folder: Path) -> Path:
    return folder / "bin" / "python"
