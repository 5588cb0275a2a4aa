"""A damaged cache heals itself, and a fault of our own is reported in words."""

import os
import shutil
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from toy_framework import RUNTIME, write_wheel

import infermatrix
from harness.__main__ import program
from harness.cli import main
from harness.domain.packages import Indexes
from harness.envs import doctor
from harness.envs.cache import Cache
from harness.envs.catalog import Catalog
from harness.envs.integrity import find_damage, records_in
from harness.frameworks import FRAMEWORKS


def test_a_damaged_environment_is_rebuilt_before_its_release_is_blamed(toy):
    files = {"toyrt.py": RUNTIME.format(version="2.0"), "toy_frontend.py": "READY = 1"}
    write_wheel(toy.wheels, "toyrt", "2.0", files)
    # Only this model needs the frontend, so the smoke test passes without it. The file is lost in mid-run.
    loses_frontend = """
import os, sys
if os.path.exists(armed := os.path.dirname(path) + "/armed"):
    os.remove(armed)
    os.remove(os.path.dirname(__file__) + "/toy_frontend.py")
import toy_frontend
"""
    model = toy.model(on_load=loses_frontend)

    def status():
        return infermatrix.run(model, framework="toy", version="2.0", timing=False).cells[0].status

    (toy.folder / "armed").touch()
    assert status() == "pass"
    assert not (toy.folder / "armed").exists()
    (recipe,) = Cache().environments.glob("toyrt-2.0-*/recipe.json")
    recipe.write_text("")
    assert status() == "pass"
    assert recipe.read_text()


def test_content_is_checked_against_the_record(tmp_path):
    (info := tmp_path / "lib/python3/site-packages/a-1.dist-info").mkdir(parents=True)
    digest = "sha256=ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0"
    (info / "RECORD").write_text("".join(f"{name},{digest},3\n" for name in ("ok", "other", "short", "gone")))
    for name, text in {"ok": "abc", "other": "abd", "short": "a"}.items():
        (info.parent / name).write_text(text)
    records = records_in(tmp_path)
    found = list(map(str, find_damage(tmp_path, records, lambda _: True)))
    assert found == ["other has changed", "short has 1 bytes, not 3", "gone is missing"]
    shutil.rmtree(info)
    assert [each.package for each in find_damage(tmp_path, records, lambda _: False)] == ["a"]


def test_a_login_page_does_not_replace_the_stored_listing(tmp_path):
    pages = [b'<a href="a-1.0-py3-none-any.whl">a-1.0-py3-none-any.whl</a>', b'<a href="/sso">Sign in</a>']

    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(pages.pop(0) if pages[1:] else pages[0])

    warnings = []
    with HTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        indexes = Indexes(index_url=f"http://127.0.0.1:{server.server_port}/simple")
        listed = [Catalog(tmp_path, warnings.append).releases("a", indexes) for _ in range(3)]
        server.shutdown()
    assert [[release.version for release in each] for each in listed] == [["1.0"]] * 3
    assert ["login page" in warning for warning in warnings] == [True, True]


def test_an_exception_outside_a_cell_exits_1_and_keeps_its_traceback_in_a_file(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(doctor, "check_up", lambda cache: 1 / 0)
    assert main(["doctor"]) == 1
    errors, (file,) = capsys.readouterr().err, tmp_path.iterdir()
    assert "infermatrix itself failed: ZeroDivisionError" in errors
    assert "Traceback" not in errors
    assert os.fspath(file) in errors
    assert "Traceback" in file.read_text()


def test_ctrl_c_during_the_first_imports_exits_quietly(monkeypatch):
    class Interrupting:
        def __getattr__(self, name):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "harness.cli", Interrupting())
        assert program() == 130


@pytest.mark.usefixtures("toy")
def test_doctor_lists_plugins_and_says_why_one_is_broken(tmp_path, monkeypatch):
    (info := tmp_path / "bad-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: bad\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[infermatrix.frameworks]\nbad = no_such_module:BAD\n")
    monkeypatch.syspath_prepend(tmp_path)
    FRAMEWORKS.forget_plugins()
    plugins = {check.name: check for check in doctor.check_up(Cache()) if check.topic == "plugin"}
    assert (plugins["toy"].ok, plugins["broken"].ok) == (True, False)
    assert "no_such_module" in plugins["broken"].found
