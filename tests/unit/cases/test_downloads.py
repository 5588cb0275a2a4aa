"""Files at a URL are downloaded once, retried, and cached only if they match their checksum."""

import hashlib
import logging
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from fixed_releases import plan_of
from graphs import declared, node, save, unary

from harness.cases.prepare import prepare_case
from harness.errors import BadInput, Unavailable

X = np.arange(16, dtype=np.float32).reshape(2, 8)


@pytest.fixture
def prepare(tmp_path):
    unary(tmp_path / "m.onnx")

    def prepared(keys, model):
        plan = plan_of(tmp_path, f"cases:\n  m: {{model: {model}, {keys}}}\nframeworks: {{onnxruntime: }}")
        return prepare_case(plan.cases["m"], tmp_path / "out", tmp_path / "downloads")

    return prepared


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.server.failures:
            self.server.failures -= 1
            self.send_error(503)
        else:
            super().do_GET()

    def copyfile(self, source, target):
        target.write(source.read()[: self.server.limit])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as serving:
        serving.asked, serving.limit, serving.failures = [], None, 0
        threading.Thread(target=serving.serve_forever, args=(0.01,), daemon=True).start()
        yield serving
        serving.shutdown()


def address(server, path, digest=None):
    digest = digest or hashlib.sha256(path.read_bytes()).hexdigest()
    return f'"http://me:hunter2@127.0.0.1:{server.server_port}/{path.name}#sha256={digest}"'


def test_a_model_and_its_weights_are_downloaded_once(prepare, tmp_path, server):
    external = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    io = [declared("x", [8])], [declared("y", [8])]
    save(tmp_path / "big.onnx", [node("Add", ["x", "w"], ["y"])], *io, {"w": X[0]}, **external)
    for _ in range(2):
        case = prepare(
            f"files: {address(server, tmp_path / 'w.bin')}", address(server, tmp_path / "big.onnx")
        )
    assert server.asked == ["/big.onnx", "/w.bin"]
    assert case.model.weights[0].is_relative_to(tmp_path / "downloads")


def test_a_failed_download_leaves_nothing_in_the_cache(prepare, tmp_path, server):
    model = tmp_path / "m.onnx"
    for typed, limit, error, words in (
        (address(server, model, "0" * 64), None, BadInput, "has the SHA-256"),
        (address(server, model), 20, Unavailable, "can't download"),
        (address(server, tmp_path / "gone.onnx", "0" * 64), None, BadInput, "HTTP 404"),
        (address(server, model).partition("#")[0] + '"', None, BadInput, "no checksum"),
    ):
        server.limit = limit
        with pytest.raises(error, match=words) as caught:
            prepare("seed: 0", typed)
        assert "hunter2" not in str(caught.value)
        assert not [path for path in (tmp_path / "downloads").rglob("*") if path.is_file()]


def test_a_server_error_is_retried_twice(prepare, tmp_path, server):
    server.failures = 3
    with pytest.raises(Unavailable, match="HTTP 503"):
        prepare("seed: 0", address(server, tmp_path / "m.onnx"))
    server.failures = 1
    case = prepare("seed: 0", address(server, tmp_path / "m.onnx"))
    assert case.model.path.read_bytes() == (tmp_path / "m.onnx").read_bytes()
    assert len(server.asked) == 3 + 2


def test_a_download_and_its_reuse_are_logged_without_the_password(prepare, tmp_path, server, caplog):
    with caplog.at_level(logging.INFO, "infermatrix"):
        for _ in range(2):
            prepare("seed: 0", address(server, tmp_path / "m.onnx"))
    first, second = [message for message in caplog.messages if "m.onnx" in message]
    assert first.startswith("downloaded m.onnx from 127.0.0.1 in ")
    assert second == "reused m.onnx from the cache"
    assert "hunter2" not in caplog.text
