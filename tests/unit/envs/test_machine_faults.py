"""The machine is blamed only where its state, or a wording that nothing else causes, bears that out."""

import pytest

from harness.envs.machine_faults import Evidence, machine_cause
from harness.frameworks import FRAMEWORKS
from harness.worker.machine import MachineState

GIB = 2**30
ROOMY = MachineState(memory=16 * GIB, peak_resident=GIB // 10, process_limit=60_000)
LIMITED = ROOMY._replace(address_limit=GIB, peak_address=GIB // 2)
REFUSALS = [
    "RuntimeError: std::bad_alloc",
    "MemoryError: ",
    "Failed to allocate memory for requested buffer of size 1200000000",
    "(-4:Insufficient memory) Failed to allocate 1200000000 bytes in function 'OutOfMemoryError'",
    "DefaultCPUAllocator: can't allocate memory: you tried to allocate 1200000000 bytes",
    "ResourceExhaustedError: Fail to alloc memory of 1200000000 size",
    "Unable to allocate 1.12 GiB for an array with shape (300000000,)",
    "libopenvino_intel_cpu_plugin.so: failed to map segment from shared object",
]


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refused_allocation_is_the_machines_only_under_a_limit(message):
    assert "`ulimit -v`" in machine_cause(Evidence(message, LIMITED))
    assert "`ulimit -v`" in machine_cause(Evidence("killed", LIMITED, log=message, signal="SIGABRT"))
    assert machine_cause(Evidence(message, ROOMY)) is None
    assert machine_cause(Evidence(message, ROOMY._replace(address_limit=64 * GIB))) is None


@pytest.mark.parametrize("state", [ROOMY, LIMITED])
def test_a_release_is_blamed_for_its_own_failures_under_a_limit_too(state):
    terabytes = "Failed to allocate memory for requested buffer of size 4398046511104"
    assert machine_cause(Evidence(terabytes, state, job_bytes=10_000)) is None
    assert machine_cause(Evidence("killed by SIGSEGV", state, signal="SIGSEGV")) is None
    assert machine_cause(Evidence("it did not finish", state, is_hang=True)) is None
    assert machine_cause(Evidence("Resource temporarily unavailable", state)) is None


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        (Evidence("Failed to allocate 20000000000 bytes", ROOMY, job_bytes=8 * GIB), "needs 19,073 MiB"),
        (Evidence("", LIMITED._replace(peak_address=GIB - 1), signal="SIGSEGV"), "`ulimit -v`"),
        (Evidence("CUDA failure 2: out of memory", ROOMY), "the device ran out"),
        (Evidence("OSError: [Errno 122] Disk quota exceeded", ROOMY), "the disk is full"),
        (Evidence("", ROOMY._replace(disk_error="No space left"), signal="SIGBUS"), "the disk is full"),
        (Evidence("", ROOMY._replace(spare_threads=0), is_hang=True), "no more threads"),
        (Evidence("", ROOMY, signal="SIGXCPU"), "`ulimit -t`"),
        (Evidence("Command 'app' died with <Signals.SIGTERM: 15>.", ROOMY), "ended it with SIGTERM"),
        (Evidence("OSError: [Errno 24] Too many open files", ROOMY), "Too many open files"),
    ],
)
def test_the_cause_is_named(evidence, cause):
    assert cause in machine_cause(evidence)


def test_a_type_of_value_that_openvino_lacks_is_unsupported():
    assert FRAMEWORKS["openvino"].lack_in("Unsupported value_info type: sequence") == "operator"


@pytest.mark.parametrize("state", [ROOMY, LIMITED])
def test_a_refusal_that_the_release_got_over_does_not_excuse_its_crash(state):
    log = "[W] CUDA: failed to allocate pinned memory, falling back"
    assert machine_cause(Evidence("killed by SIGSEGV", state, log, "SIGSEGV")) is None
    assert machine_cause(Evidence("RuntimeError: wrong rank", ROOMY, log)) is None
    assert "the device" in machine_cause(Evidence("CUDA failure 2: out of memory", ROOMY))


def test_a_crash_after_a_request_past_the_limit_is_the_machines():
    log = "Failed to allocate 900000000 bytes"
    assert "`ulimit -v`" in machine_cause(Evidence("killed by SIGSEGV", LIMITED, log, "SIGSEGV"))
