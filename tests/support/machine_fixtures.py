"""The fixtures that the tests of merging share."""

import pytest
from other_machines import Machines, write_base_run


@pytest.fixture(scope="session")
def base_run(tmp_path_factory):
    return write_base_run(tmp_path_factory.mktemp("base-run"))


@pytest.fixture
def machines(base_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Machines(base_run, tmp_path, capsys)
