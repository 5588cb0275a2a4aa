"""A mistake in a script is reported before anything runs."""

import json

import pytest

from harness.cli import main


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def load(device, config:", "s.py:1: this is not Python"),
        ("def lode(device, config): pass", "Did you mean 'lode'"),
        ("\ndef load(device): pass", "s.py:2: 'load' does not take the right arguments"),
    ],
)
def test_a_script_is_checked_without_being_run(project, monkeypatch, capsys, text, words):
    project.write("s.py", text + "\nopen('ran', 'w')")
    project.write(
        "matrix.yaml", json.dumps({"cases": {"s": {"script": "s.py:load"}}, "frameworks": {"paddle": {}}})
    )
    monkeypatch.chdir(project.folder)
    assert main(["run", "--dry-run"]) == 2
    assert words in capsys.readouterr().err and not (project.folder / "ran").exists()
