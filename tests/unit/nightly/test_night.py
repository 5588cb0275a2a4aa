"""Whole nights, on the toy framework."""

import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler

import pytest
from webhooks import serving

from harness.cli import main
from harness.envs.cache import Cache


class ModelServer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.model)


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_download_that_fails_for_a_night_is_reported_and_breaks_nothing(toy, hook, capsys, is_bare):
    with serving(ModelServer) as server:
        server.status, server.model = 200, (toy.folder / toy.model()).read_bytes()
        address = f"{server.url}model.toy#sha256={hashlib.sha256(server.model).hexdigest()}"
        matrix = {"cases": {"m": {"model": address}}, "frameworks": {"toy": {"versions": "1.4"}}}
        (toy.folder / "matrix.yaml").write_text(json.dumps(matrix))
        night = ["nightly", "--no-timing", "--webhook", hook.url, *[address, "--version", "1.4"] * is_bare]
        assert main(night) == 0
        shutil.rmtree(Cache().models)
        server.status = 503
        assert main(night) == 0
    (body,) = hook.bodies
    assert body["regressions"] == 0 and "HTTP 503" in body["text"]
    assert "HTTP 503" in (toy.folder / "results/latest/summary.md").read_text()
