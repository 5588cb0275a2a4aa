"""Real releases are installed, shared, smoke-tested and evicted, from any kind of index."""

import shutil
import sys

import pytest
from project import require_python, smoke_case

from harness.envs.cache import disk_usage

OPENCV = {"opencv": {"versions": "4.10.0.82"}}


def test_two_runs_at_once_share_one_build(project):
    cache = project.own_cache()
    project.matrix({"m": smoke_case()}, OPENCV)
    hosts = [project.start("run", "--format", "json") for _ in range(2)]
    runs = [project.finish(host) for host in hosts]
    assert [run.cells[0]["status"] for run in runs] == ["pass", "pass"]
    assert sum(run.err.count("building") for run in runs) == len(list((cache / "envs").iterdir())) == 1
    assert runs[0].json["run"] != runs[1].json["run"]


def test_a_broken_environment_is_never_blamed_on_the_release(project):
    blocks = {
        "no-import": {"framework": "opencv", "versions": "4.10.0.82", "requirements": "numpy>=2"},
        "no-solution": {"framework": "opencv", "versions": "4.10.0.82", "requirements": "numpy<1"},
        "no-wheel": {"framework": "onnxruntime", "versions": "1.21.0", "python": "3.8"},
        "no-python": {"framework": "onnxruntime", "interpreter": "./nowhere/python"},
        "no-framework": {"framework": "paddle", "interpreter": sys.executable, "cases": "paddle"},
        "fine": {"framework": "opencv", "versions": "4.10.0.82", "requirements": "six"},
    }
    project.matrix({"m": smoke_case(), "paddle": smoke_case("pdmodel")}, blocks)
    finished = project.run()
    cells = [cell for cell in finished.cells if cell["status"] != "unsupported"]
    assert {c["block"]: c["status"] for c in cells} == {
        **dict.fromkeys(blocks, "unavailable"),
        "fine": "pass",
    }
    assert "six" in finished.by("case", "block")["m", "fine"]["environment"]["packages"]
    assert finished.code == 0
    assert project.run("--strict").code == 1


def test_an_environment_that_imports_and_is_silently_wrong_fails_its_smoke_test(project, ort_python):
    fault = "from onnxruntime import InferenceSession as S; run = S.run; S.run = lambda *a: [run(*a)[0] * 2]"
    project.write("fault/sitecustomize.py", fault)
    wrapper = project.write(
        "python", f'#!/bin/sh\nPYTHONPATH="{project.folder}/fault" exec {ort_python} "$@"\n'
    )
    wrapper.chmod(0o755)
    project.matrix({"m": smoke_case()}, {"onnxruntime": {"interpreter": "./python"}})
    (cell,) = project.run().cells
    assert cell["status"] == "unavailable"
    assert "smoke test gave mismatch" in cell["message"]


def test_an_interpreter_reports_the_release_that_it_really_holds(project, ort_python):
    blocks = {
        "found": {"framework": "onnxruntime", "interpreter": ort_python},
        "misnamed": {"framework": "onnxruntime", "interpreter": ort_python, "versions": "1.19"},
    }
    project.matrix({"m": smoke_case()}, blocks)
    found, misnamed = project.run().cells
    assert (found["status"], found["version"], misnamed["status"]) == ("pass", "1.21.0", "unavailable")
    assert "holds onnxruntime 1.21.0, not 1.19" in misnamed["message"]


def test_a_release_gets_another_python_when_ours_has_no_wheel(project):
    require_python("3.7")
    project.matrix({"m": smoke_case()}, {"openvino": {"versions": "2022.2"}})
    (cell,) = project.run().cells
    assert cell["status"] == "pass"
    assert cell["environment"]["python"][:4] in ("3.7.", "3.8.", "3.9.")


def test_a_damaged_environment_is_rebuilt_and_clean_removes_only_our_own(project):
    cache = project.own_cache()
    project.matrix({"m": smoke_case()}, OPENCV)
    project.run()
    shutil.rmtree(next(cache.glob("envs/*/lib/*/site-packages/numpy")))
    assert project.run().cells[0]["status"] == "pass"
    mine = project.write("the cache/envs/mine.txt", "not infermatrix's")
    assert "Removed 1 environment" in project.command("clean").out
    assert mine.exists()
    assert [path.name for path in cache.iterdir()] == ["locks"]
    assert len(list((project.folder / "results").iterdir())) == 2


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the wheels are for our own Python, and need numpy 1")
class TestOtherSources:
    def test_a_wheel_folder(self, project, wheels):
        project.own_cache()
        project.matrix({"m": smoke_case()}, {"opencv": {"find_links": str(wheels), "no_index": True}})
        (cell,) = project.run().cells
        assert (cell["status"], cell["version"]) == ("pass", "4.10.0.82")
        assert cell["environment"]["packages"]["numpy"] == "1.26.4"
        assert cell["environment"]["resolved_as_of"] is None

    @pytest.mark.parametrize("setting", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "pip.conf", "uv.toml"])
    def test_the_users_private_index_is_used_and_its_password_is_kept_nowhere(self, project, index, setting):
        cache = project.own_cache()
        config = project.write(
            "pip.conf", f"[global]\nindex-url = {index.url}" if setting == "pip.conf" else ""
        )
        if setting == "uv.toml":
            project.write("uv.toml", f'[[index]]\nurl = "{index.url}"\ndefault = true')
        project.variables |= {"PIP_CONFIG_FILE": str(config), setting: index.url}
        project.variables |= {"PIP_EXTRA_INDEX_URL": " ", "PIP_FIND_LINKS": " "}
        project.matrix({"m": smoke_case()}, {"opencv": {}})
        finished = project.run()
        assert [(cell["status"], cell["version"]) for cell in finished.cells] == [("pass", "4.10.0.82")]
        written = [
            *(project.folder / "results").rglob("*.*"),
            *cache.glob("listings/*"),
            *cache.glob("envs/*/*.*"),
        ]
        texts = [finished.out, finished.err, *(path.read_text() for path in written if path.is_file())]
        assert not any("hunter2" in text for text in texts)

    def test_an_index_that_goes_away(self, project, index):
        project.own_cache()
        project.matrix({"m": smoke_case()}, {"opencv": {}}, index_url=index.url)
        project.run()
        index.shutdown()
        index.server_close()
        project.matrix(
            {"m": smoke_case()}, {"opencv": {}, "openvino": {"versions": "2025.3"}}, index_url=index.url
        )
        finished = project.run()
        assert finished.statuses("block") == {"opencv": "pass", "openvino": "unavailable"}
        assert "newer release may be missed" in finished.err
        assert "hunter2" not in finished.out + finished.err


def test_a_run_marks_what_it_used_and_trims_the_cache(project):
    cache = project.own_cache()
    project.matrix({"c": smoke_case()}, {"opencv": {"versions": ["4.10.0.82", "4.10.0.84"]}})
    assert project.run().code == 0
    sizes = [disk_usage([each]) for each in (cache / "envs").iterdir()]
    project.variables["INFERMATRIX_CACHE_LIMIT"] = str(max(sizes) + 2**20)
    assert project.run("--only", "version=4.10.0.82").code == 0
    assert ["4.10.0.82" in each.name for each in (cache / "envs").iterdir()] == [True]
    project.variables["INFERMATRIX_CACHE_LIMIT"] = "lots"
    assert project.run().code == 2
