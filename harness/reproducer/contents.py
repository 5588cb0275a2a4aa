"""The records that a reproducer is made from, and the names of its files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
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
"""These two folders hold the user's own code, and the modules that load it."""
LEAST_RUNS = 3
CHECK_OPTION, CHECKED_FAULT = "--check", 86
"""With this option the script gives this status for the fault, since Python gives 1 for a broken script."""


def every_file() -> list[str]:
    """List the names that a reproducer may hold, for a model of any known format."""
    # Formats without a signature are code, which is copied under CODE.
    formats = (each for each in known_formats() if each.has_signature)
    suffixes = (suffix for each in formats for suffix in (*each.suffixes, *each.weight_suffixes))
    models = [f"model{suffix}" for suffix in dict.fromkeys(suffixes)]
    return [SCRIPT, ISSUE, INPUTS, EXPECTED, REQUIREMENTS, DOCKERFILE, CODE, LOADER, *models]


@dataclass(frozen=True)
class Runnable:
    """A folder that holds `repro.py` and the files that it reads. `model` is relative to the folder."""

    folder: Path
    model: str

    @property
    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.rglob("*") if path.is_file())


@dataclass(frozen=True)
class ReproducerSpec:
    """The failing cell, its case and its environment, from which a reproducer is written."""

    cell: Cell
    case: Case
    expected: Mapping[str, Path]
    tolerances: Mapping[str, tuple[float, float]]
    """The `rtol` and `atol` of each expected output."""
    workaround: Settings | None
    environment: EnvironmentInfo
    package: str
    version: str
    is_flaky: bool
    error: str | None
    """The exception's message, if the fault is an exception."""
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each output that is held to the noise of rounding, the error figures beyond which it is wrong."""

    @property
    def python(self) -> str:
        """The Python version without its patch number, such as 3.11."""
        return ".".join(self.environment.python.split(".")[:2])

    @property
    def processes(self) -> int:
        """The number of processes in which the script tries to show the fault."""
        return 10 if self.is_flaky else 1

    @property
    def patience_s(self) -> float:
        """The longest time that the script may take, in seconds."""
        return self.processes * (self.case.spec.timeout_s * (LEAST_RUNS + 2) + 10)
