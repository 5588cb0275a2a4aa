"""The layout of the cache, which any number of runs may share."""

from __future__ import annotations

import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from harness.errors import BadInput, Location
from harness.files import lock, try_lock

VARIABLE = "INFERMATRIX_CACHE"


class Cache:
    def __init__(self) -> None:
        chosen = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("infermatrix")
        # A folder of our own inside it, so that `clean` can't touch what else the user keeps there.
        self.root = Path(chosen).expanduser().resolve() / "infermatrix-1"
        self.environments = self.root / "envs"
        self.downloads = self.root / "uv"
        self.listings = self.root / "listings"
        self.references = self.root / "references"
        self.models = self.root / "models"
        self.locks = self.root / "locks"
        self.evicted = self.root / "evicted"
        self.in_use = self.locks / "in-use"
        self.installing = self.locks / "installing"
        self._scratch = self.root / "scratch"
        self._sizes = self.locks / "sizes"
        try:
            self.locks.mkdir(parents=True, exist_ok=True)
            self.in_use.touch()
        except OSError as error:
            cause = f"can't write the cache at {chosen}: {error.strerror}"
            raise BadInput(cause, f"Set {VARIABLE} to a folder of your own.", Location(VARIABLE)) from None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for one run. While it exists, the cache can't be cleaned."""
        folder = self._scratch / uuid.uuid4().hex
        with lock(self.in_use, shared=True):
            with lock(self.locks / "scratch"):
                self._sweep_scratch()
                held = lock(folder / "lock")
            with held:
                try:
                    yield folder
                finally:
                    with lock(self.locks / "scratch"):
                        shutil.rmtree(folder, ignore_errors=True)

    def _sweep_scratch(self) -> None:
        """Remove what killed runs left behind."""
        for folder in self._scratch.glob("*"):
            if abandoned := try_lock(folder / "lock"):
                with abandoned:
                    shutil.rmtree(folder, ignore_errors=True)

    def lock_of(self, environment: Path, purpose: str) -> Path:
        return self.locks / f"{environment.name}.{purpose}"

    def note_size(self, size: int) -> None:
        """Of something added. Walking the whole cache after every run would take seconds."""
        with self._sizes.open("a") as file:
            file.write(f"{size}\n")

    def forget_sizes(self) -> None:
        self._sizes.write_text("measured\n")

    def most_it_can_hold(self) -> float:
        try:
            start, *sizes = self._sizes.read_text().split()
            return sum(map(int, sizes)) + disk_usage([self.models]) if start == "measured" else math.inf
        except (OSError, ValueError):
            return math.inf

    def contents(self) -> list[Path]:
        return sorted(folder for folder in self.root.iterdir() if folder != self.locks)

    def clean(self) -> bool:
        """Empty the cache, unless a run is using it."""
        held = try_lock(self.in_use)
        if held is None:
            return False
        with held:
            for folder in self.contents():
                shutil.rmtree(folder)
            self.forget_sizes()
        return True


def file_sizes(top: Path) -> dict[int, int]:
    """By inode, so that a hard-linked file counts once."""
    sizes = {}
    for parent, _, names in os.walk(top):
        for name in names:
            # Another run may be removing it.
            with suppress(FileNotFoundError):
                status = os.lstat(os.path.join(parent, name))
                sizes[status.st_ino] = status.st_size
    return sizes


def disk_usage(folders: list[Path]) -> int:
    return sum({inode: size for top in folders for inode, size in file_sizes(top).items()}.values())
