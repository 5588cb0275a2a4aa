"""Keeping the cache within its size limit."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from harness.envs.cache import Cache, disk_usage, file_sizes
from harness.errors import BadInput, Location
from harness.files import try_lock

VARIABLE = "INFERMATRIX_CACHE_LIMIT"
DEFAULT = "50g"
UNITS = "bkmgt"


def size_limit() -> int:
    typed = os.environ.get(VARIABLE) or DEFAULT
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", typed.strip().lower())
    if match is None:
        raise BadInput(f"'{typed}' is not a size", "Write it as 500m or 20g.", Location(VARIABLE))
    return int(float(match[1]) * 1024 ** UNITS.index(match[2] or "b"))


def trim(cache: Cache, limit: int, say: Callable[[str], None]) -> None:
    """Wheels go first, since environments hold their own links to them; then the longest unused."""
    if cache.most_it_can_hold() <= limit or (trimming := try_lock(cache.locks / "trim")) is None:
        return
    with trimming:
        cache.forget_sizes()
        if (size := disk_usage(cache.contents())) > limit:
            if no_builds := try_lock(cache.installing):
                with no_builds:
                    _remove(cache.downloads, cache)
            _evict_environments(cache, limit - disk_usage([cache.models, cache.references]), say)
            _evict_files(cache, limit)
            size = disk_usage(cache.contents())
        cache.note_size(size)


def _evict_environments(cache: Cache, room: int, say: Callable[[str], None]) -> None:
    folders = sorted(cache.environments.glob("*"), key=lambda folder: folder.stat().st_mtime_ns)
    files = {folder: file_sizes(folder) for folder in folders}
    holders = Counter(inode for sizes in files.values() for inode in sizes)
    size = sum({inode: size for sizes in files.values() for inode, size in sizes.items()}.values())
    for folder in folders:
        if size > room and (unused := try_lock(cache.lock_of(folder, "use"))):
            with unused:
                _remove(folder, cache)
            holders.subtract(files[folder].keys())
            size -= sum(own for inode, own in files[folder].items() if not holders[inode])
            say(f"evicted {folder.name} from the cache; {VARIABLE} sets its size")


def _evict_files(cache: Cache, limit: int) -> None:
    """Which of these a run is reading is not known, so they go only when there is no run."""
    if alone := try_lock(cache.in_use):
        with alone:
            for folder in (cache.references, cache.models):
                if disk_usage(cache.contents()) > limit:
                    _remove(folder, cache)


def _remove(folder: Path, cache: Cache) -> None:
    """Moved aside first, so that a kill leaves nothing half removed in its place."""
    if folder.exists():
        cache.evicted.mkdir(exist_ok=True)
        folder.rename(cache.evicted / uuid.uuid4().hex)
        shutil.rmtree(cache.evicted, ignore_errors=True)
