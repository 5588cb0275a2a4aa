"""Every public name of commit 0f0ae90 still exists. Names may be added, but none may go.

compatibility.json is what tests/support/public_interface.py printed for that commit. Remove no line of it.
"""

import json
from pathlib import Path

import pytest
from packaging.version import Version
from public_interface import SECTIONS

import harness
from harness.cli import main

PROMISED = json.loads(Path(__file__).with_name("compatibility.json").read_bytes())


@pytest.mark.parametrize("section", PROMISED)
def test_no_public_name_is_gone(section, tmp_path):
    found = set(SECTIONS[section](tmp_path))
    assert [name for name in PROMISED[section] if name not in found] == []


def test_main_prints_the_version_of_the_package(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"infermatrix, version {Version(harness.__version__)}\n"


def test_main_returns_the_exit_status_instead_of_exiting(tmp_path):
    assert main(["run", str(tmp_path / "missing.yaml")]) == 2
    assert main(["run", "--no-such-option"]) == 2
