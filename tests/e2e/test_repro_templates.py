"""Each framework's part of repro.py does exactly what its adapter does with the same config.

Where possible the model shows a real bug that the config switches off, so a template that dropped or
misread a key would give other outputs than the adapter.
"""

import os
import subprocess
from pathlib import Path

import pytest
from project import case

from harness.cases.prepare import prepare_case
from harness.domain.job import job_for
from harness.domain.plan import CaseSpec, Cell, InterpreterSpec
from harness.domain.results import EnvironmentInfo
from harness.envs.local_transport import LocalTransport
from harness.envs.processes import Processes
from harness.execution.workers import WorkerPool
from harness.files import hash_files
from harness.frameworks import FRAMEWORKS
from harness.reproducer.contents import ReproducerSpec
from harness.reproducer.folder import write_runnable
from harness.reproducer.privacy import Redactor

# For each framework: a release, a case (None is the smoke model), configs, and their distinct results.
TRIALS = {
    "onnxruntime": (
        "1.19.0",
        "pad-avgpool-fusion",
        [
            {
                "threads": 1,
                "enable_mem_pattern": False,
                "config_entries": {"session.disable_prepacking": "1"},
            },
            {"graph_optimization_level": "ORT_DISABLE_ALL"},
            {"disabled_optimizers": ["Pad_Fusion"]},
        ],
        2,
    ),
    "openvino": (
        "2024.5.0",
        "reduce-transpose-dropped",
        [{"threads": 1}, {"model_format": "ir", "INFERENCE_PRECISION_HINT": "f32"}],
        1,
    ),
    "opencv": (
        "4.7.0.72",
        "conv-add-shared-branch",
        [{"threads": 1, "winograd": False}, {"fusion": False}],
        2,
    ),
    "paddle": ("3.3.1", "onednn-interpolate-pir", [{"mkldnn": True}, {"mkldnn": False, "threads": 1}], 2),
    "torch": ("2.13.0", None, [{"mkldnn": False, "threads": 1}], 1),
}


def test_every_built_in_framework_is_tried():
    assert TRIALS.keys() == FRAMEWORKS.built_in.keys()


def environment_of(project, framework, version):
    """Have a run build the release's environment, and return its description and its interpreter."""
    project.write("script.py", "def load(device, config): return lambda inputs: {'y': 1}")
    project.matrix({"s": {"script": "script.py", "expected": {"y": 1}}}, {framework: {"versions": version}})
    info = EnvironmentInfo(**project.run().cells[0]["environment"])
    (python,) = Path(os.environ["INFERMATRIX_CACHE"]).glob(f"*/envs/{info.cached_as}/bin/python")
    return info, str(python)


def prepared(framework, name, folder):
    smoke = framework.smoke_model
    if name is None:
        return prepare_case(CaseSpec("m", str(smoke.model), smoke.inputs, files=smoke.files), folder, folder)
    return prepare_case(CaseSpec("m", case(name)["model"], Path(case(name)["inputs"])), folder, folder)


@pytest.mark.parametrize("name", TRIALS)
def test_the_template_and_the_adapter_give_the_same_results(project, tmp_path, name):
    version, case_name, configs, distinct_results = TRIALS[name]
    framework, processes = FRAMEWORKS[name], Processes()
    info, python = environment_of(project, name, version)
    model_case = prepared(framework, case_name, tmp_path / "case")
    pool = WorkerPool(
        lambda _: LocalTransport(python, framework.adapter, os.environ, processes), tmp_path, processes
    )
    try:
        outcomes = [pool.run(job_for(model_case, "cpu", settings, "once")) for settings in configs]
    finally:
        processes.stop()
    assert len({hash_files(outcome.tensor_files()) for outcome in outcomes}) >= distinct_results

    for settings, outcome in zip(configs, outcomes, strict=True):
        error = outcome.failure and outcome.failure.message
        outputs = {} if error else outcome.variants[0].outputs
        package, environment = framework.packages[0], InterpreterSpec(name, python)
        cell = Cell("m", name, name, package, version, version, "cpu", "config", settings, environment)
        exact = dict.fromkeys(outputs, (0.0, 0.0))
        spec = ReproducerSpec(cell, model_case, outputs, exact, None, info, package, version, False, error)
        (folder := outcome.folder / "reproducer").mkdir()
        write_runnable(spec, folder, Redactor([], {}))
        script = subprocess.run([python, folder / "repro.py", "--in-process"], capture_output=True, text=True)
        # The script exits 0 for exactly the adapter's outputs, and 1 for the adapter's error.
        assert script.returncode == (1 if error else 0), (settings, error, script.stdout, script.stderr)
