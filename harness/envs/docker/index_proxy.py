"""Serve a private index to an image build through a loopback proxy, so that the build never sees its secret.

Build arguments stay in an image's history, and the SDK's builder does not support secrets. The build is
therefore given an address that works only while it runs.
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
    """Yield a loopback URL that forwards requests to the index at `url`, adding its credentials."""
    parts = urlsplit(url)
    origin = without_credentials(f"{parts.scheme}://{parts.netloc}/").rstrip("/")
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    # The path may hold a token, so each part is replaced by a number. Relative links then still work.
    real = parts.path.split("/")
    alias = "/".join(f"_{position}" if part else "" for position, part in enumerate(real))

    def target_of(path: str) -> str:
        asked = path.split("/")
        restored = [real[i] if i < len(real) and part == f"_{i}" else part for i, part in enumerate(asked)]
        is_the_page = parts.query and path.rstrip("/") == alias.rstrip("/")
        return origin + "/".join(restored) + (f"?{parts.query}" if is_the_page else "")

    # Other users of this machine can reach the port, but can't guess this path.
    prefix = "/" + secrets.token_hex(16)

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not self.path.startswith(prefix + "/"):
                self.send_error(404)
                return
            target, accept = (
                target_of(self.path.removeprefix(prefix)),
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
                page = without_credentials(page).replace(origin + parts.path, address + alias)
                self.wfile.write(page.replace(origin, address).encode())
            else:
                self.wfile.writelines(answer.iter_content(1 << 16))

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        address = f"http://127.0.0.1:{server.server_port}{prefix}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield address + alias
        finally:
            server.shutdown()
