"""Starts the Chromium on PATH without a window, for the HTML report's tests, benchmark and screenshot."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

# Playwright itself turns off the browser's background networking and updates.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-lcd-text"]


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def headless_chromium() -> Iterator[Browser]:
    if (path := find_chromium()) is None:
        raise SystemExit("There is no chromium on PATH.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=FLAGS) as browser,
    ):
        yield browser
