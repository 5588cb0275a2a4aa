"""Where the API's progress goes. By default it goes nowhere, and the command line sends it to stderr."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from harness.domain.progress import NoProgress, Progress

_PROGRESS: ContextVar[Progress | None] = ContextVar("progress", default=None)


def current_progress() -> Progress:
    """Return the receiver of progress for the calling thread."""
    return _PROGRESS.get() or NoProgress()


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    """Send the progress and the warnings of the API calls in this block to `progress`."""
    token = _PROGRESS.set(progress)
    try:
        yield
    finally:
        _PROGRESS.reset(token)
