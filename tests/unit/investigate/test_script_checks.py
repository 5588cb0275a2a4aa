"""The check of repro.py tells a broken script from the fault, and the script keeps text as text."""

import ast
from pathlib import Path

import pytest

import infermatrix
from harness.reproducer import folder
from harness.reproducer.templating import TEMPLATES


def test_a_script_that_does_not_compile_is_not_taken_for_the_fault(toy, monkeypatch):
    monkeypatch.setattr(folder, "_script", lambda *arguments: "def broken(:\n")
    found = infermatrix.diagnose(
        toy.model(), version="1.2", skip=["releases", "workarounds"], out=Path("out")
    )
    assert [(check.wanted, check.exit_status) for check in found.script_checks] == [(1, None)]


@pytest.mark.parametrize("text", ['a"b', '"""', "back\\", "\\N{x}", "two\nlines", "modèle"])
def test_text_survives_in_a_string_and_in_a_docstring(text):
    source = TEMPLATES.from_string('"{{ t | quoted }}", """{{ t | quoted }}""", {{ t | literal }}').render(
        t=text
    )
    assert ast.literal_eval(source) == (text, text, text)


def test_an_infinity_is_written_as_source():
    assert eval(TEMPLATES.filters["literal"]({"limit": [float("inf")]})) == {"limit": [float("inf")]}
