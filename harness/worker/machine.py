"""Measures the limits that a job ran under, and how near it came to them. The host draws the conclusion."""

from __future__ import annotations

import contextlib
import errno
import functools
import glob
import os
import re
import resource
import threading
from typing import NamedTuple

CGROUPS = "/sys/fs/cgroup"
FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
PROBE_BYTES = 64 * 1024
LOW_PROCESS_LIMIT = 1024
"""The spare threads are counted only after a hang, or under a limit as low as this."""


class MachineState(NamedTuple):
    """What was seen of the machine when a job failed. Sizes are in bytes, and None means no limit."""

    memory: int = 0
    """The machine's physical memory."""
    cgroup_memory: int | None = None
    address_limit: int | None = None
    data_limit: int | None = None
    is_commit_strict: bool = False
    """Whether the kernel refuses to promise more memory than it has."""
    peak_address: int = 0
    peak_data: int = 0
    peak_resident: int = 0
    oom_kills: int = 0
    process_limit: int | None = None
    refused_threads: int = 0
    """How often a cgroup refused a thread or a process during the job."""
    spare_threads: int | None = None
    """How many more threads could be started. It is None if there were enough for the job."""
    disk_error: str | None = None
    file_limit: int | None = None
    has_file_at_limit: bool = False


class Watch:
    """Follows one job from before its start. It reads little unless the job fails."""

    def __init__(self) -> None:
        self._oom_kills, self._refused = _oom_kills(), _refused_threads()
        self._peaks = {"peak_address": 0, "peak_data": 0}
        self._has_limit = bool(_limit(resource.RLIMIT_AS) or _limit(resource.RLIMIT_DATA))

    def sample(self, pid: int) -> None:
        """Note a running process's size, which can't be read once it has crashed."""
        if self._has_limit:
            self._peaks = {key: max(size, self._peaks[key]) for key, size in process_size(pid).items()}

    def state(self, folder: str | None, threads: int = 1, is_hung: bool = False) -> MachineState:
        """Describe the machine, and see whether it has room for this many more `threads`."""
        file_limit = _limit(resource.RLIMIT_FSIZE)
        # The kernel does not hold root to `ulimit -u`.
        limits = [*_cgroup_limits("pids", "pids.max"), os.getuid() and _limit(resource.RLIMIT_NPROC)]
        process_limit = min(filter(None, limits), default=None)
        # The probe may itself be refused, so the refusals are counted first.
        refused = _refused_threads() - self._refused
        may_lack_threads = is_hung or (process_limit is not None and process_limit <= LOW_PROCESS_LIMIT)
        return MachineState(
            memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
            cgroup_memory=min(_cgroup_limits("memory", "memory.max", "memory.limit_in_bytes"), default=None),
            address_limit=_limit(resource.RLIMIT_AS),
            data_limit=_limit(resource.RLIMIT_DATA),
            is_commit_strict=_text("/proc/sys/vm/overcommit_memory").strip() == "2",
            peak_address=self._peaks["peak_address"],
            peak_data=self._peaks["peak_data"],
            oom_kills=_oom_kills() - self._oom_kills,
            process_limit=process_limit,
            refused_threads=refused,
            spare_threads=_spare_threads(threads) if may_lack_threads else None,
            disk_error=folder and (disk_error(folder) or disk_error(os.environ.get("TMPDIR") or "/tmp")),
            file_limit=file_limit,
            has_file_at_limit=bool(folder and file_limit and file_limit in _file_sizes(folder)),
        )


def process_size(pid: int) -> dict[str, int]:
    """Return the sizes of a process that `ulimit -v` and `ulimit -d` apply to."""
    status = _text(f"/proc/{pid}/status")
    return {"peak_address": _field(status, "VmPeak:") * 1024, "peak_data": _field(status, "VmData:") * 1024}


def disk_error(folder: str) -> str | None:
    """Try to write a small file, and say why if the disk, its inodes or the user's quota have run out."""
    path = os.path.join(folder, f".infermatrix-probe-{os.getpid()}-{threading.get_ident()}")
    try:
        with open(path, "xb") as file:
            file.write(bytes(PROBE_BYTES))
    except OSError as error:
        return error.strerror if error.errno in FULL_DISK else None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
    return None


def has_stopped_process(group: int) -> bool:
    """Return whether a signal or a debugger has stopped any process in a process group."""
    for path in glob.glob("/proc/[0-9]*/stat"):
        fields = _text(path).rpartition(")")[2].split()
        if fields and fields[0] in "Tt" and int(fields[2]) == group:
            return True
    return False


def _spare_threads(wanted: int) -> int | None:
    """Count the threads that can still be started, or return None if `wanted` of them can.

    Child processes stand in for them. They count towards the same limits, and take none of this process's
    address space.
    """
    children: list[int] = []
    try:
        while len(children) < wanted:
            # A child that has exited still counts, until it is waited for.
            children.append(os.fork() or os._exit(0))
    except OSError:
        return len(children)
    finally:
        for pid in children:
            os.waitpid(pid, 0)
    return None


def _file_sizes(folder: str) -> list[int]:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [os.path.getsize(path) for path in paths if os.path.isfile(path)]


def _limit(kind: int) -> int | None:
    soft = resource.getrlimit(kind)[0]
    return None if soft == resource.RLIM_INFINITY else soft


def _oom_kills() -> int:
    paths = _cgroup_files("memory", "memory.events", "memory.oom_control") or ["/proc/vmstat"]
    return _field(_text(paths[0]), "oom_kill")


def _refused_threads() -> int:
    return sum(_field(_text(path), "max") for path in _cgroup_files("pids", "pids.events"))


def _cgroup_limits(controller: str, *names: str) -> list[int]:
    texts = (_text(path).strip() for path in _cgroup_files(controller, *names))
    # cgroup v1 writes "no limit" as a number near 2**63.
    return [int(text) for text in texts if text.isdigit() and int(text) < 2**62]


@functools.lru_cache(maxsize=None)
def _cgroup_files(controller: str, *names: str) -> list[str]:
    """Return the files with these names in this process's cgroup and in those above it, innermost first."""
    paths = []
    for line in _text("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            parts = group.rstrip("/").split("/")
            for depth in range(len(parts), 0, -1):
                paths += [os.path.join(CGROUPS, controllers, *parts[:depth], name) for name in names]
    return list(filter(os.path.exists, paths))


def _field(text: str, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", text, re.MULTILINE)
    return int(found.group(1)) if found else 0


def _text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
