"""Opening a lab, and tidying the cache when it closes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.domain.results import HostInfo
from harness.envs.cache import Cache
from harness.envs.eviction import size_limit, trim
from harness.envs.hardware import describe_host
from harness.schedule.lab import Lab
from harness.schedule.progress import Progress

LabMaker = Callable[[Cache, Path, HostInfo, Progress], Lab]


@contextmanager
def open_lab(cache: Cache, progress: Progress, make: LabMaker = Lab) -> Iterator[Lab]:
    limit = size_limit()
    with cache.scratch() as scratch, closing(make(cache, scratch, describe_host(), progress)) as lab:
        yield lab
    trim(cache, limit, progress.say)
