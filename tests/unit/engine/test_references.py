"""How a reference is chosen and how far it is trusted, on a toy framework."""

from dataclasses import replace

import pytest
from graphs import unary

import infermatrix
from harness.api.sources import Source
from harness.cli import main
from harness.engine import session
from harness.engine.reference import ReferenceResolver
from harness.matrix.bare_model import ModelOptions
from harness.store.reader import read_header


def test_a_release_outside_the_run_can_be_its_reference(toy, tmp_path):
    run = infermatrix.run(toy.model(), version="1.4", reference="1.3", timing=False)
    (cell,) = run.cells
    assert (cell.status, cell.reference) == (
        "mismatch",
        "the cell model/toy/1.3/cpu/default, as --reference asks",
    )
    stored = Source.of_run(read_header(tmp_path / run.run)).plan()
    assert main(["init", "model.toy", "--version", "1.4", "--reference", "1.3"]) == 0
    written = Source("matrix.yaml", ModelOptions()).plan()
    assert stored.reference_cells["model"].version == written.reference_cells["model"].version == "1.3"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reference": ">=1.1"}, "not one release"),
        ({"reference": "9.9"}, "no release 9.9"),
        ({"reference": "1.1", "expected": "y.npy"}, "--expected"),
    ],
)
def test_a_bad_reference_is_refused(toy, options, words):
    with pytest.raises(infermatrix.BadInput, match=words):
        infermatrix.run(toy.model(), dry_run=True, **options)


def test_one_runtime_against_another_is_no_verdict(toy, monkeypatch):
    found = ReferenceResolver.reference
    monkeypatch.setattr(
        ReferenceResolver, "reference", lambda *given: replace(found(*given), sole_sources={"y": "another"})
    )
    wrong, right = infermatrix.run(toy.model(), version=["1.3", "1.4"], timing=False).cells
    assert (wrong.status, right.status) == ("unjudged", "pass") and "no third runtime" in wrong.message


@pytest.mark.parametrize("command", [["bisect", "--within", "1.4"], ["diagnose"]])
def test_a_search_owns_up_to_a_fault_of_our_own(toy, monkeypatch, capsys, command):
    monkeypatch.setattr(session, "run_and_judge", lambda *arguments: 1 / 0)
    assert main([*command, toy.model()]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    assert "incomplete, because infermatrix itself failed" in printed and "ZeroDivisionError" in printed
    assert command[0] == "diagnose" or "0 of " in printed


def test_a_file_that_is_no_model_or_has_no_suffix_gets_a_message_that_fits(tmp_path):
    (tests := tmp_path / "test_app.py").write_text("def test_app():\n    assert True\n")
    with pytest.raises(infermatrix.BadInput, match="a program or its tests") as caught:
        infermatrix.bisect(tests, framework="onnxruntime")
    assert "PyTorch" not in str(caught.value)
    with pytest.raises(infermatrix.BadInput, match="not in a model format") as caught:
        infermatrix.run(unary(tmp_path / "model"), dry_run=True)
    assert ".onnx" in caught.value.suggestion
