"""The folder that `diagnose` writes, used as a maintainer would use it."""

import shutil
import subprocess
import sys
import zipfile

import onnx
import pytest
from engines import BASE
from project import CASES, Project, case
from uv import find_uv_bin

PRIVATE = ("mallory", "hunter2", "tok-12345678", "secret-project", "pw123")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Write a reproducer for a user whose name, home and passwords are in the model and the config."""
    home = tmp_path_factory.mktemp("home") / "mallory"
    home.mkdir()
    project = Project(home / "secret-project")
    model = onnx.load(CASES / "pad-avgpool-fusion" / "model.onnx")
    model.doc_string = model.graph.node[0].doc_string = f'File "{project.folder}/net.py", line 3'
    model.graph.node[1].name = f"{home}/pool"
    model.graph.node.append(
        onnx.helper.make_node("Constant", [], ["unread"], value_string=f"{home}/words.txt")
    )
    model.metadata_props.add(key="author", value="mallory")
    onnx.save(model, project.folder / "pad.onnx")
    variables = {
        "API_TOKEN": "tok-12345678",
        "DB_PASSWORD": "pw123",
        "MIRROR": "https://me:hunter2@127.0.0.1/",
        "DUMP": f"{home}/dump",
    }
    block = {"versions": "1.19.0", "configs": {"mallory": {"env": variables}}}
    project.matrix(
        {"mallory-net": {**case("pad-avgpool-fusion"), "model": "pad.onnx"}}, {"onnxruntime": block}
    )
    project.variables = {"USER": "mallory", "LOGNAME": "mallory", "OMP_DUMP": f"{project.folder}/omp"}
    finished = project.command("diagnose", "--out", "out", "--within", ">=1.18.1,<=1.21.0")
    assert finished.code == 0, finished.out + finished.err
    return project.folder / "out"


def test_the_script_needs_only_its_requirements_and_tells_a_bad_release_from_a_good_one(written, project):
    folder = shutil.copytree(written, project.folder / "received")
    python = project.install(f"3.{sys.version_info.minor}", "--requirement", folder / "requirements.txt")

    def script(*arguments):
        return subprocess.run([python, "-I", folder / "repro.py", *arguments], capture_output=True, text=True)

    assert subprocess.run([python, "-I", "-c", "import harness"], capture_output=True).returncode == 1
    assert (script().returncode, script("--workaround").returncode) == (1, 0)
    assert "32 of 50 values wrong" in script().stdout
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-q", "--python", python, "onnxruntime==1.21.0"], check=True
    )
    assert script().returncode == 0
    (folder / "model.onnx").write_bytes(b"not a model")
    assert script().returncode == 2, "another error is not the bug"
    subprocess.run([find_uv_bin(), "pip", "uninstall", "-q", "--python", python, "onnxruntime"], check=True)
    assert script().returncode == 2, "a broken environment is not the bug"


def test_its_dockerfile_builds_and_shows_the_bug(written, project, engine):
    cells = {"onnxruntime": {"dockerfile": str(written), "base_image": BASE, "versions": "1.19.0"}}
    cells["onnxruntime"]["interpreter"] = "/opt/venv/bin/python"
    project.matrix({"m": case("pad-avgpool-fusion")}, cells)
    image = project.run().cells[0]["environment"]["image"]
    for arguments, status in (([], 1), (["--workaround"], 0)):
        container = engine.containers.run(image, arguments, detach=True, network_disabled=True)
        try:
            assert container.wait()["StatusCode"] == status, container.logs()
        finally:
            container.remove()


def test_the_issue_has_what_a_maintainer_asks_for(written):
    text = (written / "issue.md").read_text()
    assert text.startswith("# Pad + AveragePool is wrong in onnxruntime 1.19.0 on cpu")
    wanted = (
        "weights",
        "It broke in 1.19.0, and was fixed in 1.21.0",
        "| 1.18.1 ",
        "Pad_Fusion",
        "```mermaid",
        "| Python ",
    )
    assert [words for words in wanted if words not in text] == []
    assert "y = AveragePool(p, kernel_shape=[3, 3]" in text


def test_no_file_holds_a_user_name_a_home_path_or_a_credential(written):
    contents = {path.name: path.read_bytes() for path in written.iterdir()}
    for archive in map(zipfile.ZipFile, written.glob("*.npz")):
        contents |= {name: archive.read(name) for name in archive.namelist()}
    assert len(contents) >= 7
    words = [*PRIVATE, "infermatrix-1"]
    assert [(name, word) for name, data in contents.items() for word in words if word.encode() in data] == []


def test_only_an_earlier_reproducer_is_replaced(written, project):
    options = ["--framework", "onnxruntime", "--version", "1.19.0", "--skip", "releases"]
    shutil.copy(CASES / "pad-avgpool-fusion" / "model.onnx", project.folder)
    shutil.copytree(written, project.folder / "earlier")
    for model, out in (("model.onnx", "."), ("earlier/model.onnx", "earlier")):
        refused = project.command("diagnose", model, "--out", out, *options)
        assert refused.code == 2 and "would be replaced" in refused.err
    assert project.command("diagnose", "model.onnx", "--out", "earlier", *options).code == 0
    assert "## Releases" not in (project.folder / "earlier" / "issue.md").read_text()
