"""The tests share one cache of real environments. INFERMATRIX_CACHE moves it."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from project import ROOT, Project

pytest_plugins = ["private_index", "engines"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")
os.environ.setdefault("INFERMATRIX_CACHE", str(ROOT / ".pytest_cache" / "infermatrix"))
# Tests that need an empty cache of environments still share the downloaded wheels.
os.environ.setdefault("UV_CACHE_DIR", str(Path(os.environ["INFERMATRIX_CACHE"]) / "infermatrix-1" / "uv"))
# Or each of the hundreds of commands would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Started in the background by a shell, we would hand on an ignored Ctrl-C to the runs that must obey it.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The same verdicts on a machine that has a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "my modèles")
    yield made
    made.end_processes()


@pytest.fixture(scope="session")
def ort_python(tmp_path_factory):
    """An interpreter that holds a real ONNX Runtime, for `interpreter:` blocks."""
    return Project(tmp_path_factory.mktemp("ort")).install("3.11", "onnxruntime==1.21.0", "numpy<2.3")
