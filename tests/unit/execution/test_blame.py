"""A real worker tells the release's failures from those of its adapter, and replaces a silent worker."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest

from harness.domain.case import Model
from harness.domain.job import Job
from harness.domain.model_formats import ONNX
from harness.envs.local_transport import LocalTransport
from harness.envs.processes import Processes
from harness.execution import timing_lock, workers
from harness.files import lock

# `math` stands for a framework's native code, and `toolz` for its Python code.
ADAPTER = """
import ctypes, json, math, os, signal, subprocess, sys
import numpy
from infermatrix.adapter import Adapter, FrameworkError

toolz = {}
exec(compile("def fail(): return {}['key']", "/elsewhere/toolz.py", "exec"), toolz)

class Faulty(Adapter):
    module = numpy
    def load(self):
        exec(compile(self.settings["code"], __file__, "exec"), globals())
    def infer(self, inputs):
        return inputs
    def observe(self, inputs):
        return {}

ADAPTER = Faulty
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Return a function that runs some code as part of an adapter, and returns the outcome."""
    folder, processes = tmp_path_factory.mktemp("blame"), Processes()
    (folder / "faulty").mkdir()
    (folder / "faulty" / "adapter.py").write_text(ADAPTER)
    np.save(folder / "x.npy", np.float32([1]))
    job = Job(Model(folder / "model", ONNX, (), (), 1), {"x": folder / "x.npy"}, "cpu", {}, 30, "once")
    transport = LocalTransport(
        sys.executable, "faulty.adapter", {**os.environ, "PATH": os.defpath}, processes
    )
    pool = workers.WorkerPool(lambda variables: transport, folder, processes)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield lambda code: pool.run(replace(job, settings={"code": code}))
    pool.stop_idle()
    processes.stop()


@pytest.mark.parametrize(
    "code",
    [
        "math.Mat",
        "undefined",
        "{}['key']",
        "json.loads('')",
        "math.isclose(1, 2, typo=3)",
        "raise RuntimeError",
    ],
)
def test_a_mistake_in_an_adapter_is_internal(run, code):
    failure = run(code).failure
    assert (failure.kind, failure.is_internal) == ("unavailable", True)
    assert "infermatrix itself failed at adapter.py:1" in failure.message


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("math.sqrt(-1)", "exception"),
        ("toolz['fail']()", "exception"),
        ("raise RuntimeError('status 3') from Exception()", "exception"),
        ("raise FrameworkError('status 3')", "exception"),
        ("bytearray(2**50)", "exception"),
        ("ctypes.string_at(0)", "signal"),
        ("os.abort()", "signal"),
        ("os._exit(1)", "signal"),
    ],
)
def test_a_failure_of_the_framework_is_the_releases(run, code, kind):
    outcome = run(code)
    assert (outcome.failure.kind, outcome.failure.is_internal, outcome.is_machine_fault) == (
        kind,
        False,
        False,
    )


def test_a_subprocess_named_python_is_the_environments_own(run):
    code = (
        "print(subprocess.getoutput('python -c \"import sys; print(sys.prefix)\"'), os.getenv('VIRTUAL_ENV'))"
    )
    virtual_env = sys.prefix if sys.prefix != sys.base_prefix else None
    assert run(code).log.strip() == f"{sys.prefix} {virtual_env}"


def test_a_worker_that_stays_paused_is_replaced(run, tmp_path, monkeypatch):
    marker = tmp_path / "paused"
    # The silence ends only once the worker has been paused, so a slow machine changes nothing.
    real_tick = workers.protocol.AwakeClock.tick

    def tick(clock):
        real_tick(clock)
        if marker.is_file():
            marker.unlink()
            clock.awake_s += workers.SILENCE_S

    monkeypatch.setattr(workers.protocol.AwakeClock, "tick", tick)
    pause = f"os.mkdir('{marker}-once'); os.kill(os.getppid(), signal.SIGSTOP); open('{marker}', 'w')"
    assert run(f"if not os.path.exists('{marker}-once'): {pause}").failure is None
    assert not marker.exists()


def test_threads_that_wait_together_use_up_the_timing_locks_wait_once(tmp_path):
    waiter = timing_lock.TimingLock(tmp_path, lambda: None)
    for _ in range(8):
        waiter._count_wait(started=100.0)
    assert waiter._wait_left_s == pytest.approx(timing_lock.MAX_WAIT_S - timing_lock.POLL_S)
    waiter._wait_left_s = timing_lock.POLL_S
    with lock(tmp_path / "machine"), waiter.hold(alone=True) as was_granted:
        assert not was_granted
