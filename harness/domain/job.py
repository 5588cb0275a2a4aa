"""A request to a worker, and its reply. The reply holds only measurements, which the host judges later."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Literal

from harness.domain.case import Case, Model
from harness.domain.plan import Settings
from harness.domain.results import Failure, Observation

CLOCK_TICK_MS = 1e-6
Purpose = Literal["once", "repeat", "time"]
"""A job runs the model once, repeats it to catch flaky results, or times it."""
Outputs = Mapping[str, Path | None]
"""This maps each output to its `.npy` file, or to None if its value is not a tensor."""


@dataclass(frozen=True)
class Job:
    """A request to run one model, on one device, with one config."""

    model: Model
    inputs: Mapping[str, Path]
    device: str
    settings: Settings
    timeout_s: float
    purpose: Purpose
    second_inputs: Mapping[str, Path] | None = None
    files: tuple[Path, ...] = ()
    skip_dropped_inputs: bool = False
    adapter: str | None = None
    """An adapter to use instead of the one for the environment's framework."""
    program: tuple[str, ...] = ()
    """A script among `files`, and its arguments, to run in place of the adapter."""
    sampling_s: float = 0.25
    """The number of seconds for which a timing job takes samples."""
    more_checks: bool = False
    """If True, the model is run more times after the samples, only to check its outputs."""


def job_for(case: Case, device: str, settings: Settings, purpose: Purpose) -> Job:
    """Return the job that runs the case's model on the case's inputs."""
    spec = case.spec
    return Job(
        case.model, case.inputs, device, settings, spec.timeout_s, purpose, case.second_inputs, spec.files
    )


@dataclass(frozen=True)
class Variant:
    """One of the distinct results that the same input gave, and the number of runs that gave it."""

    outputs: Outputs
    runs: int


@dataclass(frozen=True)
class Round:
    """The timings that one process measured."""

    load_ms: float
    compile_ms: float | None
    first_ms: float
    warm_up_ms: list[float]
    samples_ms: list[float]
    peak_memory_mb: float
    contended: bool = False

    @cached_property
    def median_ms(self) -> float:
        return max(median(self.samples_ms), CLOCK_TICK_MS)


@dataclass(frozen=True)
class Outcome:
    """What happened when a job ran. Its tensors are files in `folder`."""

    folder: Path
    log: str
    failure: Failure | None = None
    observation: Observation = field(default_factory=Observation)
    variants: tuple[Variant, ...] = ()
    runs: int = 0
    second_outputs: Outputs | None = None
    round: Round | None = None
    exit_status: int | None = None
    is_machine_fault: bool = False
    """Whether the failure came from this machine's limits or from a signal, so another machine may do."""

    def tensor_files(self) -> list[Path]:
        sets = (*(variant.outputs for variant in self.variants), self.second_outputs or {})
        return [path for outputs in sets for path in outputs.values() if path]

    def moved_to(self, folder: Path) -> Outcome:
        """Return a copy whose paths point into `folder`. The caller moves the files."""

        def moved(outputs: Outputs) -> Outputs:
            return {name: path and folder / path.name for name, path in outputs.items()}

        variants = tuple(Variant(moved(each.outputs), each.runs) for each in self.variants)
        second = self.second_outputs and moved(self.second_outputs)
        return replace(self, folder=folder, variants=variants, second_outputs=second)

    def discard(self) -> None:
        """Delete the outcome's files."""
        shutil.rmtree(self.folder, ignore_errors=True)
