"""Decides whether a failure was the machine's: its disk, its memory, its limits, or a signal from outside.

An error's wording counts alone only where nothing but the machine can cause it. Otherwise the state of the
machine must bear it out, so that a release that really crashes is still blamed.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from harness.worker.machine import LOW_PROCESS_LIMIT, MachineState, Watch

OUTSIDE_SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGPWR")
FAULT_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
LIMIT_SIGNALS = {"SIGXCPU": "CPU time (`ulimit -t`)", "SIGXFSZ": "a file's size (`ulimit -f`)"}
KILLED_SUBPROCESS = re.compile(r"died with <Signals\.(\w+)")
FULL_DISK = re.compile(r"No space left on device|(Disk q|Q)uota exceeded")
# The smoke test can miss these faults, since only some models provoke them.
FAULTY_SYSTEM = re.compile(
    r"Failed to construct locale|cannot open shared object file|Too many open files|Input/output error"
    r"|Read-only file system|Stale file handle"
)
NO_THREAD = re.compile(
    r"pthread_create( has)? failed|can't start new thread|[Tt]hread creation failed|Can't spawn new thread"
    r"|(failed|unable) to (spawn|create) (a |new |worker )*thread|OMP: Error #34"
    r"|fork: (retry: )?Resource temp"
)
TRY_AGAIN = re.compile(r"Resource temporarily unavailable|WouldBlock")
NO_MEMORY = re.compile(
    r"bad[_ ]alloc|MemoryError|out[ _]?of[ _]?(host_)?memory|(insufficient|not enough|no enough) memory"
    r"|(fail\w*|unable|can ?not|can't|could ?not|couldn't)( to)? (alloc|map segment|map zero-fill|mmap)"
    r"|alloc\w*( of \d+ bytes)? (still )?fail|ALLOC_FAILED|ResourceExhausted|ENOMEM|mmap failed",
    re.IGNORECASE,
)
ON_DEVICE = re.compile(r"CUDA|CUBLAS|CUDNN|\bHIP|hipError|\bCL_|\bGPU\b")
REQUESTED_SIZE = re.compile(
    r"(?:alloc\w*|of size)\s+(?:of\s+)?(\d[\d.]*)\s*(?:([KMGTPE])i?B)?", re.IGNORECASE
)
NEAR_LIMIT_BYTES = 64 * 2**20
"""A process this near to a limit on its memory can't count on a new heap or on a few threads' stacks."""
PLAUSIBLE_GROWTH = 1000
"""A request for more than the machine has is the release's fault if it is this many times the job's files."""


@dataclass(frozen=True)
class Evidence:
    """What is known about one failure."""

    message: str
    state: MachineState
    log: str = ""
    """The last lines that the process printed. A process that aborts says why only there."""
    signal: str | None = None
    is_hang: bool = False
    job_bytes: int = 0
    """The size of the model and its inputs."""

    @property
    def text(self) -> str:
        return f"{self.message}\n{self.log}"


def machine_cause(evidence: Evidence) -> str | None:
    """Say how the machine caused a failure, or return None if nothing shows that it did."""
    return (
        _signal(evidence) or _disk(evidence) or _memory(evidence) or _threads(evidence) or _system(evidence)
    )


def cause_of_output(output: str, folder: str | None = None) -> str | None:
    """Say how this machine caused a failure that printed `output` and was writing in `folder`, if it did."""
    return machine_cause(Evidence(output, state_here(folder)))


def cause_of_error(error: BaseException) -> str | None:
    """Say how this machine caused an exception in this process, if it did."""
    watch = Watch()
    watch.sample(os.getpid())
    chain = [each for each in (error, error.__cause__ or error.__context__) if each is not None]
    message = "\n".join(f"{type(each).__name__}: {each}" for each in chain)
    cause = machine_cause(Evidence(message, watch.state(None)))
    return cause or ("this machine ran out of memory" if isinstance(error, MemoryError) else None)


def state_here(folder: str | None) -> MachineState:
    """Describe this machine, for a process that ended without describing it."""
    return Watch().state(folder)


def limits_note(state: MachineState) -> str:
    """Return words for a crash's message about a limit that may have had a part in it, or else nothing."""
    limit = _memory_limit(state)
    return f" (it ran under {limit})" if limit else ""


def _signal(evidence: Evidence) -> str | None:
    killed, state = KILLED_SUBPROCESS.search(evidence.message), evidence.state
    name = evidence.signal or (killed[1] if killed else None)
    if name == "SIGKILL" and state.oom_kills:
        return f"it ran out of memory, and the kernel killed it at {_capacity(state)}"
    if name in LIMIT_SIGNALS:
        return f"it reached this machine's limit on {LIMIT_SIGNALS[name]}"
    return f"something outside the run ended it with {name}" if name in OUTSIDE_SIGNALS else None


def _disk(evidence: Evidence) -> str | None:
    state, said = evidence.state, FULL_DISK.search(evidence.text)
    if reason := said[0] if said else state.disk_error:
        return f"the disk is full ({reason})"
    if state.file_limit is not None and (state.has_file_at_limit or "File too large" in evidence.text):
        return f"a file reached this machine's limit of {_size(state.file_limit)} (`ulimit -f`)"
    return None


def _memory(evidence: Evidence) -> str | None:
    state, limit = evidence.state, _memory_limit(evidence.state)
    capacity = min(state.memory, state.cgroup_memory or state.memory)
    # At the limit, the kernel keeps evicting the program's own pages, and it crawls.
    if evidence.is_hang and state.peak_resident > 0.9 * capacity > 0:
        return f"it ran out of memory at {_capacity(state)}"
    refusal = _refusal(evidence)
    requested = max(map(_in_bytes, REQUESTED_SIZE.findall(refusal)), default=0)
    if requested > state.memory > 0:
        is_plausible = requested < PLAUSIBLE_GROWTH * evidence.job_bytes
        return f"it needs {_size(requested)} at once, more than {_capacity(state)}" if is_plausible else None
    # A thread's stack counts as memory too.
    lacks_stack = NO_THREAD.search(evidence.text) and not _is_short_of_threads(state)
    if limit and (refusal or lacks_stack or _room(state) < NEAR_LIMIT_BYTES):
        return f"it ran out of memory under {limit}"
    if refusal and (state.is_commit_strict or state.peak_resident > capacity / 2 > 0):
        return f"it ran out of memory at {_capacity(state)}"
    is_its_end = NO_MEMORY.search(evidence.message) or evidence.signal == "SIGABRT"
    return "the device ran out of memory" if is_its_end and ON_DEVICE.search(refusal) else None


def _refusal(evidence: Evidence) -> str:
    """Return the lines which say that memory was refused.

    A framework may log a refusal, carry on, and crash later. So before a segfault or the like, the log counts
    only for a request that the process's limit really had no room for.
    """
    lines = [line for line in evidence.text.splitlines() if NO_MEMORY.search(line)]
    if evidence.signal in FAULT_SIGNALS:
        room = _room(evidence.state)
        lines = [
            line for line in lines if any(_in_bytes(size) > room for size in REQUESTED_SIZE.findall(line))
        ]
    return "\n".join(lines)


def _threads(evidence: Evidence) -> str | None:
    state = evidence.state
    was_refused = state.refused_threads or NO_THREAD.search(evidence.text)
    has_no_room = state.spare_threads is not None
    if was_refused or has_no_room or (TRY_AGAIN.search(evidence.text) and _is_short_of_threads(state)):
        limit = f", whose limit is {state.process_limit}" if state.process_limit else ""
        return (
            f"no more threads or processes could be started on this machine{limit} (`ulimit -u` or a cgroup)"
        )
    return None


def _system(evidence: Evidence) -> str | None:
    said = FAULTY_SYSTEM.search(evidence.message)
    return f"this machine could not run it ({said[0]})" if said else None


def _is_short_of_threads(state: MachineState) -> bool:
    return state.process_limit is not None and state.process_limit <= LOW_PROCESS_LIMIT


def _room(state: MachineState) -> float:
    """Return how much more memory the process's limits would have let it map."""
    pairs = ((state.address_limit, state.peak_address), (state.data_limit, state.peak_data))
    return min((limit - peak for limit, peak in pairs if limit), default=float("inf"))


def _memory_limit(state: MachineState) -> str | None:
    """Name the limits on the process's memory, unless they leave it more than the machine has."""
    if _room(state) >= state.memory:
        return None
    limits = {"-v": state.address_limit, "-d": state.data_limit}
    return " and ".join(
        f"a limit of {_size(size)} (`ulimit {flag}`)" for flag, size in limits.items() if size
    )


def _capacity(state: MachineState) -> str:
    if state.cgroup_memory is not None and state.cgroup_memory < state.memory:
        return f"the memory limit of {_size(state.cgroup_memory)} that its container or cgroup has"
    return f"this machine's {_size(state.memory)}"


def _in_bytes(size: tuple[str, str]) -> float:
    number, unit = size
    digits = ".".join(number.split(".")[:2])
    return float(digits) * (1024 ** ("KMGTPE".index(unit.upper()) + 1) if unit else 1)


def _size(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB" if size >= 2**20 else f"{size / 2**10:.0f} KiB"
