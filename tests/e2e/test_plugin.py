"""The example plugin, installed as a package of its own, on real releases of LiteRT."""

import shutil
import subprocess
import sys

import pytest
from project import ROOT
from uv import find_uv_bin

PLUGIN = ROOT / "examples" / "litert-plugin"
MODEL = PLUGIN / "repeated-axis.tflite"


@pytest.fixture(scope="module")
def plugin_folder(tmp_path_factory):
    """Build the plugin and install it in a folder. infermatrix and numpy are in this interpreter already."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(PLUGIN, folder / "source")
    install = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--no-deps"]
    subprocess.run([*install, "--target", folder / "site", source, "tflite", "flatbuffers"], check=True)
    return folder / "site"


@pytest.fixture
def litert(project, plugin_folder):
    project.variables["PYTHONPATH"] = str(plugin_folder)
    return project


def test_run_finds_a_real_failure_against_the_only_framework_that_reads_the_model(litert):
    configs = {"default": {}, "plain": {"xnnpack": "off"}}
    block = {"versions": ["1.0.1", "1.4.0", "2.4.1"], "configs": configs}
    litert.matrix({"m": {"model": str(MODEL)}}, {"litert": block})
    finished = litert.run(timing=True)
    cells = finished.by("version", "config")
    assert {key: cell["status"] for key, cell in cells.items() if cell["status"] != "pass"} == {
        ("1.4.0", "default"): "error"
    }
    plain = cells["1.4.0", "plain"]
    assert (finished.code, len(cells), plain["model_format"]) == (1, 6, "tflite")
    assert plain["flags"][0]["state"] == "applied" and plain["latency"]["median_ms"] > 0
    assert "without XNNPACK" in plain["reference"] and "no other framework reads" in plain["reference"]


def test_bisect_names_the_release_that_broke_it(litert):
    found = litert.command("bisect", MODEL, "--good", "1.2.0", "--bad", "1.4.0", "--format", "json").json
    assert [(each["before"], each["after"]) for each in found["transitions"]] == [("1.2.0", "1.3.0")]


def test_diagnose_finds_the_workaround_and_writes_a_reproducer_that_works(litert):
    options = ["--version", "1.4.0", "--within", ">=1.2,<2", "--format", "json"]
    found = litert.command("diagnose", MODEL, *options).json
    assert found["workarounds"] == [{"xnnpack": False}]
    assert [check["exit_status"] for check in found["script_checks"]] == [1, 0, 0]
    assert (litert.folder / "reproducer" / "model.tflite").read_bytes() == MODEL.read_bytes()
    assert "ai-edge-litert==1.4.0" in (litert.folder / "reproducer" / "requirements.txt").read_text()


def test_its_adapter_is_copied_into_a_container(litert, contained):
    block = {"versions": "1.4.0", "configs": {"default": {}, "plain": {"xnnpack": "off"}}}
    contained.matrix({"m": {"model": str(MODEL)}}, {"litert": block}, isolation="docker")
    finished = contained.run()
    assert finished.statuses("config") == {"default": "error", "plain": "pass"}
    assert {cell["environment"]["kind"] for cell in finished.cells} == {"container"}


def test_init_and_the_schema_know_the_plugin_and_bad_input_is_refused(litert):
    assert litert.command("init", MODEL, "--version", "1.4.0").code == 0
    assert "x: float32 [2, 3, 4, 5]" in (litert.folder / "matrix.yaml").read_text()
    assert '"litert"' in litert.command("schema").out
    (litert.folder / "cut.tflite").write_bytes(MODEL.read_bytes()[:100])
    cut = litert.command("run", "cut.tflite", "--dry-run")
    assert cut.code == 2 and "not a whole .tflite model" in cut.err
    misspelt = litert.command("run", MODEL, "--config", "xnpack=off", "--dry-run")
    assert misspelt.code == 2 and "Did you mean 'xnnpack'" in misspelt.err
