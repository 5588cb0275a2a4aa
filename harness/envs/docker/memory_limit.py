"""Tells whether a container's memory limit is what made a job fail, from the kernel's own counters."""

from __future__ import annotations

import re
from contextlib import suppress

from harness.domain.results import Failure
from harness.envs.docker.container import Container
from harness.errors import Unavailable

# The first two files are those of cgroup v2, and the others those of v1.
READ_COUNTERS = """
cd /sys/fs/cgroup
cat memory.events memory.stat memory/memory.oom_control memory/memory.stat
sed 's/^/max /' memory/memory.failcnt memory/memory.memsw.failcnt
true
"""
THRASHING = 5000
"""A container that met its limit this often, and read this many pages back from disk, was starved."""


def describe_limit(limit_bytes: int) -> str:
    """Write a limit as the matrix does, such as `150m` or `4g`."""
    return f"{limit_bytes >> 30}g" if limit_bytes % (1 << 30) == 0 else f"{limit_bytes / (1 << 20):.10g}m"


class MemoryLimit:
    """The memory limit of one container. Its counters are read only after a failure."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._before: dict[str, int] = {}

    def explain(self, failure: Failure | None) -> str | None:
        """Return a message that names the limit if it was reached since the last call, and otherwise None.

        The kernel may kill the job, or a process that the job then misses. It may also slow the job to a
        timeout, by dropping the pages of its libraries over and over.
        """
        if (limit := self._container.memory_bytes) is None:
            return None
        added = self._added_counts()
        is_killed = failure is not None and failure.signal == "SIGKILL"
        is_slowed = failure is not None and failure.kind == "timeout"
        name = f"its container's memory limit (`memory: {describe_limit(limit)}`)"
        if added.get("oom_kill", is_killed):
            return f"it ran out of memory at {name}. Raise the limit."
        if is_slowed and min(added.get("max", 0), added.get("pgmajfault", 0)) > THRASHING:
            return f"it was slowed to a timeout by {name}. Raise the limit."
        return None

    def _added_counts(self) -> dict[str, int]:
        """Return how much each counter has grown. It is empty if the counters can't be read."""
        counts: dict[str, int] = {}
        with suppress(Unavailable):
            text = self._container.ask(["sh", "-c", READ_COUNTERS])
            for name, count in re.findall(r"^(oom_kill|max|pgmajfault) (\d+)$", text, re.MULTILINE):
                counts[name] = counts.get(name, 0) + int(count)
        added = {name: count - self._before.get(name, 0) for name, count in counts.items()}
        self._before |= counts
        return added
