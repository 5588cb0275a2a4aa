"""Settings, markers and fixtures for all the tests. tests/unit/conftest.py adds the unit tests' isolation."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from project import ROOT, Project

pytest_plugins = ["private_index", "engines", "toy_framework", "webhooks"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")

# An end-to-end test may have to download PyTorch on a slow machine. pyproject.toml has the default timeout.
E2E_TIMEOUT_SECONDS = 1800
# A test gets one of these markers if it uses, directly or not, one of the fixtures listed for it.
MARKED_FIXTURES = {"containers": {"engine"}, "browser": {"page"}, "fleet": {"fleet", "plain_fleet"}}

# The end-to-end tests share one cache of real environments, which INFERMATRIX_CACHE can move.
os.environ.setdefault("INFERMATRIX_CACHE", str(ROOT / ".pytest_cache" / "infermatrix"))
# Those that need an empty cache of environments still share the downloaded wheels.
os.environ.setdefault("UV_CACHE_DIR", str(Path(os.environ["INFERMATRIX_CACHE"]) / "infermatrix-1" / "uv"))
# With this variable set, each of the hundreds of commands would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A shell starts a background job with Ctrl-C ignored. The runs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Hide any GPU, so that the verdicts are the same on every machine.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each end-to-end test its markers and its longer timeout, before `-m` selects by marker."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).with_name("e2e")):
            item.add_marker("e2e")
            item.add_marker(pytest.mark.timeout(E2E_TIMEOUT_SECONDS))
            for marker, fixtures in MARKED_FIXTURES.items():
                if fixtures.intersection(item.fixturenames):
                    item.add_marker(marker)


@pytest.fixture
def project(tmp_path):
    """Make a folder to run the command in. Its name has a space and an accent, to catch bad quoting."""
    made = Project(tmp_path / "my modèles")
    yield made
    made.end_processes()


@pytest.fixture(scope="session")
def ort_python(tmp_path_factory):
    """Return an interpreter that has a real ONNX Runtime, for `interpreter:` blocks."""
    return Project(tmp_path_factory.mktemp("ort")).install("3.11", "onnxruntime==1.21.0", "numpy<2.3")
