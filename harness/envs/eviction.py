"""Keep the cache within its size limit."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from harness.envs.cache import Cache, disk_usage, file_sizes
from harness.errors import BadInput, Location
from harness.files import try_lock
from harness.log import LOG

VARIABLE = "INFERMATRIX_CACHE_LIMIT"
DEFAULT = "50g"


def size_limit() -> int:
    """Return INFERMATRIX_CACHE_LIMIT in bytes. As in Docker, units are binary, so `1g` is 1 GiB."""
    typed = os.environ.get(VARIABLE) or DEFAULT
    # ByteSize ignores trailing text. It would read "1,5g" as one byte, and the whole cache would be evicted.
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", typed.strip().lower())
    if match is None:
        raise BadInput(f"'{typed}' is not a size", "Write it as 500m or 20g.", Location(VARIABLE))
    return int(TypeAdapter(ByteSize).validate_python(match[1] + (f"{match[2]}ib" if match[2] else "")))


def trim(cache: Cache, limit: int, say: Callable[[str], None]) -> None:
    """Remove things from the cache until it is within `limit` bytes.

    Downloaded wheels go first, because environments hold their own hard links to them. The least recently
    used environments go next, and references and models go last.
    """
    if cache.size_upper_bound() <= limit or (trimming := try_lock(cache.locks / "trim")) is None:
        return
    with trimming:
        cache.reset_sizes()
        if (size := disk_usage(cache.contents())) > limit:
            if no_builds := try_lock(cache.installing):
                with no_builds:
                    _remove(cache.downloads, cache)
            _evict_environments(cache, limit - disk_usage([cache.models, cache.references]), say)
            _evict_files(cache, limit)
            size = disk_usage(cache.contents())
        cache.note_size(size)


def _evict_environments(cache: Cache, room: int, say: Callable[[str], None]) -> None:
    """Remove idle environments, least recently used first, until the rest fit in `room` bytes."""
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
    """Remove the references and then the models, but only if no run is active, since any run may be reading
    them.
    """
    if alone := try_lock(cache.in_use):
        with alone:
            for folder in (cache.references, cache.models):
                if disk_usage(cache.contents()) > limit:
                    _remove(folder, cache)


def _remove(folder: Path, cache: Cache) -> None:
    """Delete a folder. It is moved aside first, so that a kill can't leave it half deleted in its place."""
    if folder.exists():
        cache.evicted.mkdir(exist_ok=True)
        folder.rename(cache.evicted / uuid.uuid4().hex)
        shutil.rmtree(cache.evicted, ignore_errors=True)
        LOG.info("evicted %s from the cache", folder.relative_to(cache.root))
