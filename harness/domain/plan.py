"""The plan of a run: its cases, its cells, and the environment that each cell needs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from harness import versions
from harness.domain.packages import Indexes, Release
from harness.domain.results import CellIdentity
from harness.domain.sources import Comparison, Distribution, InputSet, TensorSource
from harness.domain.status import Status
from harness.errors import Location

Settings = Mapping[str, Any]
Hardware = Literal["cpu", "nvidia", "amd", "intel-gpu", "opencl", "npu"]
DEFAULT_TIMEOUT_S = 300.0
HUB_PREFIX = "hf://"
CodeKind = Literal["script", "module"]


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def shown_address(source: str) -> str:
    """Return a URL without its credentials and query, so that it is safe to show."""
    return re.sub(r"(?<=://)[^/\s]+@|[?#].*", "", source) if "://" in source else source


@dataclass(frozen=True)
class UserTolerance:
    """The tolerance that the user gave. A part that is None keeps its default."""

    rtol: float | None = None
    atol: float | None = None
    below_f32: UserTolerance | None = None
    """The tolerance to use instead below f32. It is set where a convention supplied part of this one."""


@dataclass(frozen=True, slots=True)
class CaseSpec:
    """A case as the user wrote it. No file has been opened yet."""

    name: str
    model: str
    inputs: TensorSource | None = None
    expected: TensorSource | None = None
    tolerance: UserTolerance | None = None
    seed: int = 0
    shapes: Mapping[str, int | tuple[int, ...]] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    network: bool = False
    timeout_s: float = DEFAULT_TIMEOUT_S
    locations: Mapping[str, Location] = field(default_factory=dict)
    code: CodeKind | None = None
    other_models: tuple[str, ...] = ()
    remote_files: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    further_sets: tuple[InputSet, ...] = ()
    generate: Mapping[str, Distribution] = field(default_factory=dict)
    compare: Mapping[str, Comparison] = field(default_factory=dict)
    is_found: bool = False
    """True if the case was found in a folder of test data. An unreadable one must not stop the rest."""
    fault: str | None = None
    """What is wrong with the case's test-data folder, if anything is."""

    @property
    def input_sets(self) -> tuple[InputSet, ...]:
        return (InputSet(self.inputs, self.expected, self.seed), *self.further_sets)

    @property
    def addresses(self) -> list[str]:
        """Return the URLs and Hub addresses that must be downloaded."""
        sources = (self.model, *self.other_models, *self.remote_files)
        return [each for each in sources if is_url(each) or each.startswith(HUB_PREFIX)]

    @property
    def is_pytorch(self) -> bool:
        models = (shown_address(each).lower() for each in (self.model, *self.other_models))
        return self.code == "module" or any(each.endswith(".pt2") for each in models)

    def where(self, key: str) -> Location | None:
        """Return the place in the user's input that gave `key`, or else the one that gave the model."""
        return self.locations.get(key) or self.locations.get("model")


@dataclass(frozen=True)
class VirtualEnvSpec:
    """A virtual environment to build, with one release of a framework in it."""

    framework: str
    release: Release
    indexes: Indexes
    python: str | None = None
    requirements: tuple[str, ...] = ()


@dataclass(frozen=True)
class InterpreterSpec:
    """A Python interpreter in which the user has already installed the framework."""

    framework: str
    path: str
    version: str | None = None
    """The release that the user says it holds, as typed."""


@dataclass(frozen=True)
class WheelImage:
    """An image that is built by installing a release's wheels on a base image."""

    wheels: VirtualEnvSpec
    base: str | None = None


@dataclass(frozen=True)
class GivenImage:
    """An existing image that the user named."""

    reference: str


@dataclass(frozen=True)
class DockerfileImage:
    """An image that is built from the user's Dockerfile."""

    path: Path
    arguments: tuple[tuple[str, str], ...]
    indexes: Indexes
    release: str | None = None
    """The release that a moving version, such as `latest`, resolves to today."""


@dataclass(frozen=True)
class Sandbox:
    """The resources that a container may use. The user's files are never mounted in it."""

    hardware: Hardware = "cpu"
    card: int | None = None
    network: bool = False
    memory_bytes: int | None = None


@dataclass(frozen=True)
class ContainerSpec:
    """A container to run cells in."""

    framework: str
    image: WheelImage | GivenImage | DockerfileImage
    sandbox: Sandbox
    python: str | None = None
    version: str | None = None
    """The release that the user says it holds, as typed."""
    requirements: tuple[str, ...] = ()
    """Packages to install from `indexes`, on top of an image that the user supplied."""
    indexes: Indexes = field(default_factory=Indexes)


@dataclass(frozen=True)
class NoEnvironment:
    """Stands in for an environment that can't be had. Its cells are `unavailable`."""

    reason: str


EnvironmentSpec = VirtualEnvSpec | InterpreterSpec | ContainerSpec | NoEnvironment


@dataclass(frozen=True, slots=True)
class Cell:
    """One case on one release, device and config. It is the unit that is run and judged."""

    case: str
    block: str
    framework: str
    package: str
    requested: str
    version: str | None
    device: str
    config: str
    settings: Settings
    environment: EnvironmentSpec
    is_latest: bool = False
    machine: str | None = None
    """In a fleet, the key of the kind of machine that the cell runs on."""
    on_each_hardware: bool = False

    @property
    def id(self) -> str:
        return f"{self.base_id}@{self.machine}" if self.on_each_hardware and self.machine else self.base_id

    @property
    def base_id(self) -> str:
        """Return the id without the suffix that names a machine."""
        return "/".join((self.case, self.block, self.version or self.requested, self.device, self.config))

    def identity(self) -> CellIdentity:
        """Return the fields of the cell that are stored with its result."""
        return CellIdentity(**{name: getattr(self, name) for name in CellIdentity.model_fields})


@dataclass(frozen=True)
class Selector:
    """A pattern that picks cells. A cell matches if, for every key, it has one of the listed values."""

    values: Mapping[str, tuple[str, ...]]

    KEYS = ("case", "block", "framework", "version", "device", "config")

    def matches(self, cell: Cell) -> bool:
        return all(self._key_matches(key, wanted, cell) for key, wanted in self.values.items())

    @staticmethod
    def _key_matches(key: str, wanted: tuple[str, ...], cell: Cell) -> bool:
        if key != "version":
            return getattr(cell, key) in wanted
        return any(
            typed == cell.requested
            or (typed == versions.LATEST and cell.is_latest)
            or versions.matches(typed, cell.version or cell.requested)
            for typed in wanted
        )


@dataclass(frozen=True)
class KnownFailure:
    """An entry of the matrix's `known` list. The failures that it covers do not fail the run."""

    selector: Selector
    statuses: tuple[Status, ...] = ()
    reason: str = ""
    where: str = ""

    def covers(self, cell: Cell, status: Status) -> bool:
        return status != "pass" and status in (self.statuses or (status,)) and self.selector.matches(cell)


@dataclass(frozen=True)
class Plan:
    """Everything that a run will do, worked out before anything is built."""

    source: Path
    cases: Mapping[str, CaseSpec]
    cells: tuple[Cell, ...]
    indexes: Indexes
    known: tuple[KnownFailure, ...] = ()
    reference_cells: Mapping[str, Cell] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    every_cell: tuple[Cell, ...] = ()
    """The cells of the matrix before `--only` filtered them."""
    reference_asked_by: str = "the matrix"
    """What named the reference cells, in words."""

    def with_timeout(self, seconds: float | None) -> Plan:
        """Return the plan with this timeout for every case. None leaves it unchanged."""
        if seconds is None:
            return self
        return replace(
            self, cases={name: replace(case, timeout_s=seconds) for name, case in self.cases.items()}
        )
