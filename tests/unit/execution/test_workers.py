"""Real workers in this interpreter, with adapters that need only numpy."""

import os
import sys
import uuid
from dataclasses import replace

import numpy as np
import pytest

from harness.domain.case import Model
from harness.domain.job import Job
from harness.domain.model_formats import ONNX, SCRIPT
from harness.envs.local_transport import LocalTransport
from harness.envs.processes import Processes
from harness.execution.workers import WorkerPool

ADAPTER = """
import numpy
from infermatrix.adapter import Adapter, Unsupported
from .gain import GAIN

class Scale(Adapter):
    module = numpy
    def load(self):
        if self.settings:
            raise Unsupported("flag", "it has no flags")
    def infer(self, inputs):
        return {"y": inputs["x"] * GAIN}
    def observe(self, inputs):
        return {"placement": "full"}

ADAPTER = Scale
"""


@pytest.fixture
def adapter_with_gain(tmp_path, monkeypatch):
    """Return a function that writes an adapter in a folder named `toy`, and returns its module's name."""

    def write(gain):
        folder = tmp_path / f"plugin_{uuid.uuid4().hex}" / "toy"
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text("import harness.frameworks")
        (folder / "adapter.py").write_text(ADAPTER)
        (folder / "gain.py").write_text(f"GAIN = {gain}")
        monkeypatch.syspath_prepend(tmp_path)
        return f"{folder.parent.name}.toy.adapter"

    return write


@pytest.fixture
def pool(tmp_path, adapter_with_gain):
    adapter, processes = adapter_with_gain(2), Processes()
    made = WorkerPool(
        lambda variables: LocalTransport(sys.executable, adapter, {**os.environ, **variables}, processes),
        tmp_path,
        processes,
    )
    yield made
    made.stop_idle()
    processes.stop()


@pytest.fixture
def job(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    return Job(Model(tmp_path / "model", ONNX, (), (), 1), {"x": tmp_path / "x.npy"}, "cpu", {}, 30, "once")


def y_of(outcome):
    assert outcome.failure is None, outcome.log
    return np.load(outcome.variants[0].outputs["y"]).tolist()


@pytest.mark.parametrize("fork_safe", [True, False])
def test_an_adapter_is_loaded_by_path_with_the_modules_beside_it(pool, job, fork_safe):
    assert y_of(pool.run(job, fork_safe)) == [2, 4]
    failure = pool.run(replace(job, settings={"fast": True}), fork_safe).failure
    assert (failure.kind, failure.lack) == ("unsupported", "flag")


def test_a_job_can_name_an_adapter_from_another_folder_of_the_same_name(pool, job, adapter_with_gain):
    assert y_of(pool.run(replace(job, adapter=adapter_with_gain(3)))) == [3, 6]
    assert y_of(pool.run(job)) == [2, 4]


def test_a_script_can_have_its_own_package_named_harness(pool, job, tmp_path):
    (tmp_path / "code" / "harness").mkdir(parents=True)
    (tmp_path / "code" / "harness" / "__init__.py").write_text("GAIN = 5")
    script = tmp_path / "code" / "script.py"
    script.write_text("from harness import GAIN\ndef load(d, c): return lambda x: {'y': x['x'] * GAIN}")
    model = Model(script, SCRIPT, (), (), 1, function="load")
    assert y_of(pool.run(replace(job, model=model, adapter=SCRIPT.adapter))) == [5, 10]
