"""The `infermatrix` logger. `-v` sends it to stderr, and a program can attach a handler of its own."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

LOG = logging.getLogger("infermatrix")
# Without a handler, logging would print warnings to stderr, and the Python API prints nothing.
LOG.addHandler(logging.NullHandler())


@contextmanager
def log_duration(message: str, *arguments: object) -> Iterator[None]:
    """Log `message` with the time that the block took, unless the block raises."""
    started = time.monotonic()
    yield
    LOG.info(f"{message} in %.2f s", *arguments, time.monotonic() - started)
