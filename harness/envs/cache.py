"""The folders and locks of the on-disk cache, which any number of runs may share."""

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
    """The paths of the cache, which is under INFERMATRIX_CACHE or else in the user's cache folder."""

    def __init__(self) -> None:
        chosen = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("infermatrix")
        # Everything goes in a subfolder, so that `clean` can't touch the user's other files there.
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
        """Yield a temporary folder for one run. While it exists, the cache can't be cleaned."""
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
        """Return the lock file that guards the "use" or the "build" of an environment."""
        return self.locks / f"{environment.name}.{purpose}"

    def note_size(self, size: int) -> None:
        """Record that `size` bytes were added, since measuring the whole cache after every run would take
        seconds.
        """
        with self._sizes.open("a") as file:
            file.write(f"{size}\n")

    def reset_sizes(self) -> None:
        """Reset the recorded size to zero, when the cache is emptied or is about to be measured."""
        self._sizes.write_text("measured\n")

    def size_upper_bound(self) -> float:
        """Return an upper bound on the cache's size in bytes, which is infinite if it was never measured."""
        try:
            start, *sizes = self._sizes.read_text().split()
            return sum(map(int, sizes)) + disk_usage([self.models]) if start == "measured" else math.inf
        except (OSError, ValueError):
            return math.inf

    def contents(self) -> list[Path]:
        """Return the cache's folders, except the one that holds its locks."""
        return sorted(folder for folder in self.root.iterdir() if folder != self.locks)

    def clean(self) -> bool:
        """Empty the cache and return True, or return False if a run is using it."""
        held = try_lock(self.in_use)
        if held is None:
            return False
        with held:
            for folder in self.contents():
                shutil.rmtree(folder)
            self.reset_sizes()
        return True


def file_sizes(top: Path) -> dict[int, int]:
    """Map the inode of each file under `top` to its size, so that a hard-linked file counts once."""
    sizes = {}
    for parent, _, names in os.walk(top):
        for name in names:
            # Another run may be removing it.
            with suppress(FileNotFoundError):
                status = os.lstat(os.path.join(parent, name))
                sizes[status.st_ino] = status.st_size
    return sizes


def disk_usage(folders: list[Path]) -> int:
    """Return the total size of the files in these folders, in bytes."""
    return sum({inode: size for top in folders for inode, size in file_sizes(top).items()}.values())
