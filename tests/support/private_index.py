"""Fixtures that offer real wheels, in a folder and from a password-protected index on loopback."""

import base64
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Download a few wheels, which have no upload times. This OpenCV can't be imported with this numpy 2."""
    folder = tmp_path_factory.mktemp("wheels")
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    for requirement in ("opencv-python-headless==4.10.0.82", "numpy==1.26.4", "numpy==2.0.2"):
        subprocess.run([*download, "--dest", folder, requirement], check=True)
    return folder


class PrivateIndex(SimpleHTTPRequestHandler):
    """Serves a folder to clients that give the right password."""

    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode():
            super().do_GET()
        else:
            self.send_error(401)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def index(wheels, tmp_path):
    """Serve the wheels as a package index. The server's `url` includes the password."""
    for wheel in wheels.iterdir():
        folder = tmp_path / "index" / wheel.name.split("-")[0].replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / wheel.name).hardlink_to(wheel)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(PrivateIndex, directory=tmp_path / "index")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.url = f"http://me:hunter2@127.0.0.1:{server.server_port}/"
        yield server
        server.shutdown()
