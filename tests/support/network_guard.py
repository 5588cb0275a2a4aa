"""Keeps a unit test, and the processes that it starts, from reaching beyond this machine."""

import ipaddress
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


class NetworkGuard:
    """Refuses connections to other hosts, and lists them in `attempts`.

    The list matters because the code under test may catch the error and carry on. This process is watched
    through Python's audit events. Child processes are pointed at a proxy that refuses every request.
    """

    def __init__(self):
        self.attempts = []
        self._active = False
        # An audit hook can't be removed, so it is switched on and off instead.
        sys.addaudithook(self._audit)
        self._proxy = ThreadingHTTPServer(("127.0.0.1", 0), _RefusingProxy)
        self._proxy.attempts = self.attempts
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()

    @contextmanager
    def active(self):
        """Refuse connections until the block ends."""
        proxies = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{self._proxy.server_port}")
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {**proxies, "no_proxy": "127.0.0.1,localhost,::1"}.items():
                patch.setenv(name, value)
                patch.setenv(name.upper(), value)
            self._active = True
            try:
                yield
            finally:
                self._active = False

    def check(self):
        """Fail the test if a connection was refused since the last check."""
        attempts = self.attempts.copy()
        self.attempts.clear()
        if attempts:
            pytest.fail(f"A unit test may not use the network, but this one tried to reach {attempts}.")

    def _audit(self, event, arguments):
        if not self._active:
            return
        if event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host = arguments[0]
        elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        else:
            return
        if not _is_loopback(host):
            self.attempts.append(host)
            raise ConnectionRefusedError(f"A unit test may not connect to {host}.")


class _RefusingProxy(BaseHTTPRequestHandler):
    def refuse(self):
        self.server.attempts.append(self.path)
        self.send_error(403, "A unit test may not use the network")

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = refuse

    def log_message(self, *arguments):
        pass


def _is_loopback(host):
    try:
        return host in (None, "", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
