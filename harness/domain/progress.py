"""What the scheduler tells whoever is watching."""

from __future__ import annotations

from typing import Protocol

from harness.domain.results import CellResult


class Progress(Protocol):
    def begin(self, phase: str, total: int | None) -> None: ...

    def advance(self, result: CellResult) -> None: ...

    def say(self, activity: str) -> None: ...

    def warn(self, text: str) -> None: ...


class NoProgress:
    """For where nobody is."""

    def begin(self, phase: str, total: int | None) -> None:
        pass

    def advance(self, result: CellResult) -> None:
        pass

    def say(self, activity: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass
