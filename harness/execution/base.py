"""An environment that has been made ready and proved, on this machine or another."""

from __future__ import annotations

from typing import Protocol

from harness.domain.job import Job, Outcome
from harness.domain.results import EnvironmentInfo, HostInfo
from harness.frameworks.base import Framework


class Executor(Protocol):
    framework: Framework
    package: str
    version: str
    info: EnvironmentInfo
    host: HostInfo
    fingerprint: str

    def run(self, job: Job) -> Outcome:
        """Raises Unavailable."""

    def time(self, job: Job) -> Outcome:
        """The same, with the machine to itself."""

    def stop_idle(self) -> None:
        """End its idle workers, so that the next job gets a fresh import."""
