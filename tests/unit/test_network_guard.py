"""The guard that keeps unit tests offline. These tests open no connection beyond their own sockets."""

import socket
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "event",
    [("socket.connect", None, ("192.0.2.1", 443)), ("socket.getaddrinfo", "index.invalid", 443, 0, 0, 0)],
)
def test_another_host_is_refused_and_fails_the_test(network_guard, event):
    # This raises the event that precedes a connection, without making one.
    with pytest.raises(ConnectionRefusedError):
        sys.audit(*event)
    with pytest.raises(pytest.fail.Exception, match="may not use the network"):
        network_guard.check()


def test_loopback_is_allowed(network_guard):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        assert network_guard.attempts == []


def test_a_child_process_is_refused_and_fails_the_test(network_guard, monkeypatch):
    # Without the exception for loopback, our own server stands in for another host.
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        fetch = f"import urllib.request; urllib.request.urlopen({url!r})"
        child = subprocess.run([sys.executable, "-c", fetch], capture_output=True, text=True)
    assert "403" in child.stderr
    with pytest.raises(pytest.fail.Exception, match=url):
        network_guard.check()
