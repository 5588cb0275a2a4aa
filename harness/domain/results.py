"""The records that a run stores and prints. Their fields are the public JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from harness.domain.status import FAILURES, INCONCLUSIVE, Lack, Placement, Precision, Status

SCHEMA = 1
UnjudgedReason = Literal["not-a-tensor", "no-reference"]
Speed = Literal["slower", "faster", "same", "unclear"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Failure(Record):
    kind: Literal["exception", "signal", "timeout", "unsupported", "unavailable"]
    stage: str
    message: str
    signal: str | None = None
    lack: Lack | None = None


class Flag(Record):
    key: str
    requested: Any
    state: Literal["applied", "ignored", "unverified"]
    actual: Any = None


class Observation(Record):
    """What the framework itself says of how it ran."""

    placement: Placement = "unproved"
    cpu_nodes: list[str] = []
    device_name: str | None = None
    precision: Precision = "f32"
    threads: int | None = None
    flags: list[Flag] = []
    min_rank: int = 0
    """The API pads outputs to this many axes."""
    keeps_dtypes: bool = True
    """False where the API returns its own storage type in place of the model's."""
    knows_precision: bool = True
    weights: str | None = None


class AppliedTolerance(Record):
    rtol: float
    atol: float
    stray_factor: float = 1.0


class OutputResult(Record):
    name: str
    status: Status
    symptoms: list[str] = []
    detail: str | None = None
    reason: UnjudgedReason | None = None
    """Why the output is `unjudged`, as a code that a program can test."""
    shape: list[int] | None = None
    dtype: str | None = None
    wrong_elements: int | None = None
    max_abs_error: float | None = None
    region: str | None = None
    tolerance: AppliedTolerance | None = None
    comparison: str = "elementwise"
    pictures: list[str] = []


class SpeedChange(Record):
    """One cell's time over another's, from rounds in which the two took turns on one machine."""

    verdict: Speed
    against: str
    """The other cell's id."""
    ratio: float
    low: float | None = None
    high: float | None = None
    """A 99% interval on the ratio, where there were rounds enough for one."""
    rounds: int

    @property
    def is_change(self) -> bool:
        return self.verdict in ("slower", "faster")


class Latency(Record):
    median_ms: float
    p90_ms: float
    p99_ms: float | None = None
    samples: int
    contended: bool = False
    load_ms: float | None = None
    compile_ms: float | None = None
    """None where the framework loads and compiles in one call."""
    first_ms: float | None = None
    peak_memory_mb: float | None = None
    rounds_ms: list[float] = []
    """The median of each process."""
    low_ms: float | None = None
    high_ms: float | None = None
    """A 99% interval on the median."""
    host: str | None = None
    taken: str | None = None
    """When its rounds began. Only cells that share this took turns."""
    versus_previous: SpeedChange | None = None
    versus_cpu: SpeedChange | None = None


class EnvironmentInfo(Record):
    kind: str
    python: str
    packages: dict[str, str]
    framework_build: str
    resolved_as_of: str | None = None
    cached_as: str | None = None
    image: str | None = None
    image_digest: str | None = None
    container: str | None = None


class CellIdentity(Record):
    id: str
    case: str
    block: str
    framework: str
    package: str
    requested: str
    version: str | None
    device: str
    config: str
    settings: dict[str, Any] = {}


class CellResult(CellIdentity):
    host: str
    machine: str | None = None
    """In a run of several machines, its key in the header's `machines`."""
    hardware: str | None = None
    driver: str | None = None
    compute_capability: str | None = None
    placement: Placement = "unproved"
    status: Status
    known: bool = False
    known_reason: str | None = None
    stage: str | None = None
    message: str | None = None
    signal: str | None = None
    lack: Lack | None = None
    symptoms: list[str] = []
    outputs: list[OutputResult] = []
    latency: Latency | None = None
    reference: str | None = None
    precision: Precision | None = None
    threads: int | None = None
    flags: list[Flag] = []
    cpu_nodes: list[str] = []
    warnings: list[str] = []
    runs: int = 0
    model_format: str | None = None
    input_sets: list[Status] = []
    input_set: int = 0
    environment: EnvironmentInfo | None = None
    key: str | None = None
    folder: str | None = None

    @property
    def series(self) -> tuple[str, ...]:
        """What stays the same from one release to the next."""
        return (self.case, self.block, self.device, self.config, self.machine or "")


class Gpu(Record):
    name: str
    vendor: str
    index: int = 0
    """As the vendor's tools number it."""
    driver: str | None = None
    compute_capability: str | None = None


class HostInfo(Record):
    name: str
    platform: str
    cpu: str
    cpu_features: list[str] = []
    cores: int
    gpus: list[Gpu] = []
    variables: dict[str, str] = {}


class CaseInfo(Record):
    model: str
    hashes: dict[str, str]
    inputs: list[str]
    notes: list[str] = []


class FixedKnown(Record):
    """A `known` entry none of whose cells fails any more."""

    where: str
    reason: str
    cells: int


class RunHeader(Record):
    schema_version: int = Field(default=SCHEMA, alias="schema")
    infermatrix: str
    source: str
    started: str
    finished: str | None = None
    strict: bool = False
    host: HostInfo
    cases: dict[str, CaseInfo]
    planned: list[str]
    arguments: list[str] = []
    """For `run`, to plan the same cells again: SOURCE, and the options that shape them."""
    nightly: bool = False
    fixed_known: list[FixedKnown] = []
    machines: dict[str, HostInfo] = {}
    """Where cells ran elsewhere than on `host`. Machines with the same hardware share a key."""
    merged_from: list[str] = []


class Run(Record):
    folder: str
    header: RunHeader
    cells: SkipValidation[Sequence[CellResult]]
    """A large run's are read from disk each time."""

    def machine_of(self, cell: CellResult) -> HostInfo:
        return self.header.machines.get(cell.machine or "", self.header.host)

    @property
    def unexpected(self) -> list[CellResult]:
        return list(filter(self.is_unexpected, self.cells))

    def is_unexpected(self, cell: CellResult) -> bool:
        fails = cell.status in FAILURES or (self.header.strict and cell.status in INCONCLUSIVE)
        return fails and not cell.known

    @property
    def nothing_judged(self) -> bool:
        return all(cell.status in INCONCLUSIVE for cell in self.cells)

    @property
    def exit_status(self) -> int:
        return int(
            any(map(self.is_unexpected, self.cells)) or self.nothing_judged or self.header.finished is None
        )
