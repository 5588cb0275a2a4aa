"""Unit tests run with an empty cache, no package index, no container engine and no network."""

import os

import pytest
from network_guard import NetworkGuard

GUARD = NetworkGuard()


@pytest.fixture(scope="module", autouse=True)
def offline(tmp_path_factory):
    """Isolate a whole module, so that the fixtures which its tests share are isolated too."""
    folder = tmp_path_factory.mktemp("offline")
    variables = {
        "INFERMATRIX_CACHE": str(folder / "cache"),
        "HF_HOME": str(folder / "huggingface"),
        "DOCKER_HOST": f"unix://{folder}/no-engine.sock",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "UV_NO_CONFIG": "1",
    }
    with pytest.MonkeyPatch.context() as patch, GUARD.active():
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "INFERMATRIX_"))]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    """Give each test a cache of its own, outside its `tmp_path`."""
    monkeypatch.setenv("INFERMATRIX_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def network_guard():
    """Fail a test that tried to reach another host, even if the error was caught."""
    yield GUARD
    GUARD.check()
