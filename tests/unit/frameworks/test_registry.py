"""Plugins are found through their entry point, and one that can't be used harms no other framework."""

import subprocess
import sys
import uuid

import pytest
from project import ROOT

from harness.cases.formats import open_model
from harness.errors import BadInput
from harness.frameworks import FRAMEWORKS, default_frameworks, framework_named
from harness.reproducer.contents import every_file

BUILT_IN = ["onnxruntime", "openvino", "opencv", "paddle", "torch"]
DESCRIPTION = """
from dataclasses import replace
from infermatrix.plugin import ONNX_SMOKE_MODEL, Device, Framework, Model, ModelFormat
FORMAT = ModelFormat("toy", (".toy",), __name__ + ":read", weight_suffixes=(".toyweights",))
def read(path):
    return Model(path, FORMAT, (), (), 7)
TOY = Framework(
    name="toy", adapter=__name__ + ".adapter", module="numpy", packages=("numpy",), oldest="1",
    numpy2_since="1", formats=(FORMAT,), is_default_for=(FORMAT,), devices={"cpu": Device("cpu")},
    options={}, reference_settings={}, smoke_model=ONNX_SMOKE_MODEL, lacks={},
)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs a plugin, with `change` added to the end of its description."""

    def install(change="", name="toy", distribution="toy-plugin"):
        package = tmp_path / f"toy_{uuid.uuid4().hex}"
        metadata = tmp_path / f"{distribution.replace('-', '_')}-1.0.dist-info"
        files = {
            package / "__init__.py": DESCRIPTION + change,
            package / "adapter.py": "raise AssertionError('the host imported an adapter')",
            package / "repro.py.j2": "",
            metadata / "METADATA": f"Name: {distribution}\nVersion: 1.0\n",
            metadata / "entry_points.txt": f"[infermatrix.frameworks]\n{name} = {package.name}:TOY\n",
        }
        for path, text in files.items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        FRAMEWORKS.forget_plugins()
        return package

    yield install
    FRAMEWORKS.forget_plugins()


def test_a_plugin_adds_a_framework_and_its_format(install, tmp_path):
    package = install()
    (tmp_path / "net.TOY").write_text("weights")
    model = open_model(str(tmp_path / "net.TOY"), tmp_path)
    assert list(FRAMEWORKS) == [*BUILT_IN, "toy"]
    assert (model.format.name, model.node_count) == ("toy", 7)
    assert default_frameworks(model.format) == [framework_named("Toy")]
    assert FRAMEWORKS["toy"].folder == package
    assert {"model.toy", "model.toyweights", "model.onnx.data", "model.pdiparams"} <= set(every_file())


def test_built_in_frameworks_and_formats_load_no_plugin(install, tmp_path):
    package = install()
    open_model(str(framework_named("paddle").smoke_model.model), tmp_path)
    assert package.name not in sys.modules
    assert "toy" in FRAMEWORKS and package.name in sys.modules


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("import no_such_module", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("raise SystemExit('no licence')", "SystemExit: no licence"),
        ("TOY = 'toy'", "gives a str, not a Framework"),
        ("TOY = replace(TOY, name='other')", "need one lower-case name"),
        ("TOY = replace(TOY, devices={})", "no device named cpu"),
        ("TOY = replace(TOY, adapter='adapter')", "not a module inside a package"),
        ("TOY = replace(TOY, adapter=__name__ + '.absent')", ".absent does not exist"),
        ("import os; os.remove(__path__[0] + '/repro.py.j2')", "repro.py.j2 is missing"),
        ("TOY = replace(TOY, formats=(ModelFormat('mine', ('.onnx',)),))", "onnxruntime's 'onnx'"),
    ],
)
def test_a_broken_plugin_is_named_and_left_out(install, change, words):
    install(change)
    assert list(FRAMEWORKS) == BUILT_IN
    with pytest.raises(BadInput) as raised:
        framework_named("toy")
    assert "plugin toy-plugin 1.0" in raised.value.cause and words in raised.value.cause


def test_a_plugin_cannot_take_a_name_that_is_in_use(install):
    install("TOY = replace(TOY, name='opencv')", name="opencv", distribution="a-plugin")
    install(distribution="b-plugin")
    install(distribution="c-plugin")
    assert list(FRAMEWORKS) == BUILT_IN and FRAMEWORKS["opencv"].module == "cv2"
    built_in, rivals = FRAMEWORKS.plugin_problems()
    assert "a-plugin" in built_in and "a built-in framework has the same name" in built_in
    assert "b-plugin" in rivals and "c-plugin" in rivals


@pytest.mark.parametrize(
    ("change", "words"),
    [("1 / 0", "toy-plugin 1.0 can't be used"), ("del read", ":read can't be imported")],
)
def test_a_model_that_needs_a_broken_plugin_says_so(install, tmp_path, change, words):
    install(change)
    (tmp_path / "net.toy").write_text("weights")
    with pytest.raises(BadInput, match=words):
        open_model(str(tmp_path / "net.toy"), tmp_path)


def test_a_plugin_can_be_imported_before_anything_else_of_ours(install, tmp_path):
    code = f"import {install().name}; from harness.frameworks import FRAMEWORKS as F; print(F['toy'].name)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "toy\n"


def test_the_example_plugin_needs_no_word_in_our_source():
    sources = [path for path in (ROOT / "harness").rglob("*") if path.suffix in (".py", ".j2", ".js")]
    texts = {path: path.read_text(encoding="utf-8").lower() for path in sources}
    assert texts and [path for path, text in texts.items() if "litert" in text or "tflite" in text] == []
