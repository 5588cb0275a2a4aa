"""A webhook on loopback that records what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}/"
        yield server
        server.shutdown()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if (status := self.server.replies.pop(0) if self.server.replies else 204) is None:
            self.rfile.read(1)  # until the caller gives up
        else:
            self.send_response(status)
            self.end_headers()


@pytest.fixture
def hook():
    with serving(Receiver) as server:
        server.bodies, server.replies = [], []
        yield server
