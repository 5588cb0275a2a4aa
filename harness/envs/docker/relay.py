"""A private index, served to a build on loopback without its password.

Build arguments stay in an image's history, and the SDK's builder has no secrets. So the build
is given an address that works only while it runs.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import requests

from harness.envs.index_settings import without_credentials

TIMEOUT_S = 120


@contextmanager
def relayed(url: str, certificate: str | None) -> Iterator[str]:
    parts = urlsplit(url)
    origin = without_credentials(f"{parts.scheme}://{parts.netloc}/").rstrip("/")
    login = (unquote(parts.username or ""), unquote(parts.password or ""))
    # Other users of this machine can reach the port, and can't guess the path.
    prefix = "/" + secrets.token_hex(16)

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not self.path.startswith(prefix + "/"):
                self.send_error(404)
                return
            target, accept = (
                origin + self.path.removeprefix(prefix),
                {"Accept": self.headers.get("Accept", "*/*")},
            )
            with (
                suppress(OSError),
                requests.get(
                    target,
                    auth=login,
                    headers=accept,
                    verify=certificate or True,
                    stream=True,
                    timeout=TIMEOUT_S,
                ) as answer,
            ):
                self._pass_on(answer)

        def _pass_on(self, answer: requests.Response) -> None:
            kind = answer.headers.get("Content-Type", "application/octet-stream")
            self.send_response(answer.status_code)
            self.send_header("Content-Type", kind)
            self.end_headers()
            if "html" in kind or "json" in kind:
                page = answer.text.replace('"/', f'"{origin}/')
                self.wfile.write(without_credentials(page).replace(origin, address).encode())
            else:
                self.wfile.writelines(answer.iter_content(1 << 16))

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        address = f"http://127.0.0.1:{server.server_port}{prefix}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield address + parts.path
        finally:
            server.shutdown()
