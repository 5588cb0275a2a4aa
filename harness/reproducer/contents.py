"""What a reproducer is made from, and the names of its files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.domain.case import Case
from harness.domain.plan import Cell, Settings
from harness.domain.results import EnvironmentInfo
from harness.frameworks import known_formats

SCRIPT = "repro.py"
ISSUE = "issue.md"
INPUTS = "inputs.npz"
EXPECTED = "expected.npz"
REQUIREMENTS = "requirements.txt"
DOCKERFILE = "Dockerfile"
CODE, LOADER = "code", "loader"
"""Folders: the user's own files, and what loads them."""
LEAST_RUNS = 3


def every_file() -> list[str]:
    """List the names that a reproducer may hold, for a model of any known format."""
    # Formats without a signature are code, which is copied under CODE.
    formats = (each for each in known_formats() if each.has_signature)
    suffixes = (suffix for each in formats for suffix in (*each.suffixes, *each.weight_suffixes))
    models = [f"model{suffix}" for suffix in dict.fromkeys(suffixes)]
    return [SCRIPT, ISSUE, INPUTS, EXPECTED, REQUIREMENTS, DOCKERFILE, CODE, LOADER, *models]


@dataclass(frozen=True)
class Runnable:
    """The script and what it reads."""

    folder: Path
    model: str

    @property
    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.rglob("*") if path.is_file())


@dataclass(frozen=True)
class ReproducerSpec:
    cell: Cell
    case: Case
    expected: Mapping[str, Path]
    tolerances: Mapping[str, tuple[float, float]]
    """For each expected output, `rtol` and `atol`."""
    workaround: Settings | None
    environment: EnvironmentInfo
    package: str
    version: str
    is_flaky: bool
    error: str | None
    """Its message, where the fault is an exception."""

    @property
    def python(self) -> str:
        return ".".join(self.environment.python.split(".")[:2])

    @property
    def processes(self) -> int:
        return 10 if self.is_flaky else 1

    @property
    def patience_s(self) -> float:
        """The longest that the script may take."""
        return self.processes * (self.case.spec.timeout_s * (LEAST_RUNS + 2) + 10)
