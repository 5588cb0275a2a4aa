"""The cases in examples/cases are complete, and are what their generator writes."""

import json
import runpy

import numpy as np
import onnx
import pytest
from project import CASES

from harness.frameworks import FRAMEWORKS

TRUTHS = sorted(CASES.glob("*/truth*.json"))


def test_every_case_has_a_truth_and_a_row_in_the_readme():
    folders = {path.parent.name for path in CASES.glob("*/inputs.npz")}
    assert folders and folders == {path.parent.name for path in TRUTHS}
    readme = (CASES / "README.md").read_text()
    assert [name for name in folders if f"| `{name}` |" not in readme] == []


@pytest.mark.parametrize("path", TRUTHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_truth_names_a_framework_and_known_statuses(path):
    truth = json.loads(path.read_bytes())
    assert truth["framework"] in FRAMEWORKS and truth["by_version"]
    assert set(truth["by_version"].values()) <= {"pass", "mismatch", "error", "crash", "unsupported"}


def test_the_generator_writes_the_stored_onnx_cases(tmp_path):
    runpy.run_path(CASES / "generate.py")["write_all"](tmp_path)
    stored = sorted(CASES.glob("*/model.onnx"))
    assert [path.parent.name for path in stored] == sorted(path.name for path in tmp_path.iterdir())
    for path in stored:
        folder = tmp_path / path.parent.name
        old, new = onnx.load(path), onnx.load(folder / "model.onnx")
        new.graph.name = old.graph.name
        assert old == new, folder.name
        for name in ("inputs.npz", "expected.npz"):
            with np.load(path.with_name(name)) as wanted, np.load(folder / name) as made:
                assert list(made) == list(wanted)
                for key, value in wanted.items():
                    assert (made[key].dtype, made[key].shape) == (value.dtype, value.shape)
                    np.testing.assert_allclose(made[key], value, rtol=1e-5, atol=1e-6)
