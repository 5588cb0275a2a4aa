"""What a run is asked to do."""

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
    """Without a password or a signed query."""
    return re.sub(r"(?<=://)[^/\s]+@|[?#].*", "", source) if "://" in source else source


@dataclass(frozen=True)
class UserTolerance:
    rtol: float | None = None
    atol: float | None = None
    below_f32: UserTolerance | None = None
    """In its place where the device computes more coarsely, if part of it is only a convention's."""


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
    """In a folder of test data, where one that can't be read must not stop the others."""
    fault: str | None = None
    """What was found wrong with its folder."""

    @property
    def input_sets(self) -> tuple[InputSet, ...]:
        return (InputSet(self.inputs, self.expected, self.seed), *self.further_sets)

    @property
    def addresses(self) -> list[str]:
        """What it must download."""
        sources = (self.model, *self.other_models, *self.remote_files)
        return [each for each in sources if is_url(each) or each.startswith(HUB_PREFIX)]

    @property
    def is_pytorch(self) -> bool:
        models = (shown_address(each).lower() for each in (self.model, *self.other_models))
        return self.code == "module" or any(each.endswith(".pt2") for each in models)

    def where(self, key: str) -> Location | None:
        return self.locations.get(key) or self.locations.get("model")


@dataclass(frozen=True)
class VirtualEnvSpec:
    framework: str
    release: Release
    indexes: Indexes
    python: str | None = None
    requirements: tuple[str, ...] = ()


@dataclass(frozen=True)
class InterpreterSpec:
    framework: str
    path: str
    version: str | None = None
    """The release that it is said to hold, as typed."""


@dataclass(frozen=True)
class WheelImage:
    """A release's wheels, laid on a base image."""

    wheels: VirtualEnvSpec
    base: str | None = None


@dataclass(frozen=True)
class GivenImage:
    reference: str


@dataclass(frozen=True)
class DockerfileImage:
    path: Path
    arguments: tuple[tuple[str, str], ...]
    indexes: Indexes
    release: str | None = None
    """What a moving version, such as `latest`, stands for today."""


@dataclass(frozen=True)
class Sandbox:
    """What a container may reach. It never gets the user's files."""

    hardware: Hardware = "cpu"
    card: int | None = None
    network: bool = False
    memory_bytes: int | None = None


@dataclass(frozen=True)
class ContainerSpec:
    framework: str
    image: WheelImage | GivenImage | DockerfileImage
    sandbox: Sandbox
    python: str | None = None
    version: str | None = None
    """The release that it is said to hold, as typed."""
    requirements: tuple[str, ...] = ()
    """To add to an image that is not ours, from `indexes`."""
    indexes: Indexes = field(default_factory=Indexes)


@dataclass(frozen=True)
class NoEnvironment:
    reason: str


EnvironmentSpec = VirtualEnvSpec | InterpreterSpec | ContainerSpec | NoEnvironment


@dataclass(frozen=True, slots=True)
class Cell:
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
    """In a fleet, the kind of hardware that it runs on."""
    on_each_hardware: bool = False

    @property
    def id(self) -> str:
        return f"{self.base_id}@{self.machine}" if self.on_each_hardware and self.machine else self.base_id

    @property
    def base_id(self) -> str:
        return "/".join((self.case, self.block, self.version or self.requested, self.device, self.config))

    def identity(self) -> CellIdentity:
        return CellIdentity(**{name: getattr(self, name) for name in CellIdentity.model_fields})


@dataclass(frozen=True)
class Selector:
    """A partial match on cells. Every key must match, through any one of its values."""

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
    selector: Selector
    statuses: tuple[Status, ...] = ()
    reason: str = ""
    where: str = ""

    def covers(self, cell: Cell, status: Status) -> bool:
        return status != "pass" and status in (self.statuses or (status,)) and self.selector.matches(cell)


@dataclass(frozen=True)
class Plan:
    source: Path
    cases: Mapping[str, CaseSpec]
    cells: tuple[Cell, ...]
    indexes: Indexes
    known: tuple[KnownFailure, ...] = ()
    reference_cells: Mapping[str, Cell] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    every_cell: tuple[Cell, ...] = ()
    """Before `--only`."""

    def with_timeout(self, seconds: float | None) -> Plan:
        if seconds is None:
            return self
        return replace(
            self, cases={name: replace(case, timeout_s=seconds) for name, case in self.cases.items()}
        )
