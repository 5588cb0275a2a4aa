"""The seam between the scheduler and the places where cells run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from harness.envs.client import Hello, Launch


class Environment(Protocol):
    kind: str
    label: str

    def prepare(self) -> None:
        """Make it ready, if it is not. Raises Unavailable."""

    def rebuild(self) -> bool:
        """After it failed its proof: make it afresh, if that could help."""

    def launch(self, variables: Mapping[str, str]) -> Launch:
        """How to start a worker in it."""

    def release_in(self, hello: Hello) -> tuple[str, str]:
        """The package and version that it really holds. Raises Unavailable if that is the wrong one."""

    def resolved_as_of(self) -> str | None: ...

    def close(self) -> None: ...
