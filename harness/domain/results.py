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
    """The base of the immutable records that are stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Report(Record):
    """The base of the records that a command prints as its whole JSON."""

    @property
    def schema(self) -> int:  # type: ignore[override]
        """The version of the JSON's format. This replaces a deprecated pydantic method of the same name."""
        return SCHEMA


class Failure(Record):
    """The reason that a job gave no outputs, and the stage that it had reached."""

    kind: Literal["exception", "signal", "timeout", "unsupported", "unavailable"]
    stage: str
    message: str
    signal: str | None = None
    lack: Lack | None = None
    is_internal: bool = False
    """Whether infermatrix's own code, or an adapter's, is at fault. The kind is then `unavailable`."""


class Flag(Record):
    """One setting of a config, and whether the framework applied it."""

    key: str
    requested: Any
    state: Literal["applied", "ignored", "unverified"]
    actual: Any = None


class Observation(Record):
    """What the framework itself reports about how it ran the model."""

    placement: Placement = "unproved"
    cpu_nodes: list[str] = []
    device_name: str | None = None
    precision: Precision = "f32"
    threads: int | None = None
    flags: list[Flag] = []
    min_rank: int = 0
    """The framework's API pads outputs to this many axes."""
    keeps_dtypes: bool = True
    """This is False if the API returns its own storage type instead of the model's dtype."""
    knows_precision: bool = True
    weights: str | None = None


class AppliedTolerance(Record):
    """The tolerance that an output was judged with."""

    rtol: float
    atol: float
    stray_factor: float = 1.0
    limits: dict[str, float] = {}
    """For an output that was held to the noise of rounding, the error figures beyond which it is wrong."""

    def __hash__(self) -> int:
        return hash((self.rtol, self.atol, self.stray_factor))


class OutputResult(Record):
    """The verdict on one output of a cell."""

    name: str
    status: Status
    symptoms: list[str] = []
    """Values of `Symptom`. They are typed as strings so that a later release's runs still open."""
    detail: str | None = None
    reason: UnjudgedReason | None = None
    """Why the output is `unjudged`, as a code that a program can test."""
    goes_with: str | None = None
    """Another output that was judged together with this one, and whose `detail` explains both."""
    shape: list[int] | None = None
    dtype: str | None = None
    wrong_elements: int | None = None
    max_abs_error: float | None = None
    metrics: dict[str, float | None] | None = None
    """For floats: `relative_error` and `cosine`, and where they apply, `top1_agreement` and `noise`."""
    region: str | None = None
    tolerance: AppliedTolerance | None = None
    comparison: str = "elementwise"
    pictures: list[str] = []


class SpeedChange(Record):
    """The ratio of one cell's time to another's, from alternating rounds on one machine."""

    verdict: Speed
    against: str
    """The other cell's id."""
    ratio: float
    low: float | None = None
    high: float | None = None
    """`low` and `high` are a 99% interval on the ratio. They are None if there were too few rounds."""
    rounds: int

    @property
    def is_change(self) -> bool:
        return self.verdict in ("slower", "faster")


class Latency(Record):
    """The timings of one cell."""

    median_ms: float
    p90_ms: float
    p99_ms: float | None = None
    samples: int
    contended: bool = False
    load_ms: float | None = None
    compile_ms: float | None = None
    """This is None if the framework loads and compiles in one call."""
    first_ms: float | None = None
    peak_memory_mb: float | None = None
    rounds_ms: list[float] = []
    """The median of each process."""
    low_ms: float | None = None
    high_ms: float | None = None
    """`low_ms` and `high_ms` are a 99% interval on the median."""
    host: str | None = None
    taken: str | None = None
    """The time at which the rounds began. Only cells that share it were timed in alternating rounds."""
    versus_previous: SpeedChange | None = None
    versus_cpu: SpeedChange | None = None


class EnvironmentInfo(Record):
    """The environment that a cell ran in."""

    kind: str
    python: str
    packages: dict[str, str]
    framework_build: str
    resolved_as_of: str | None = None
    cached_as: str | None = None
    image: str | None = None
    image_digest: str | None = None
    container: str | None = None
    memory_limit_bytes: int | None = None
    python_command: list[str] | None = None
    """In a container, the command that started the worker's Python."""


class CellIdentity(Record):
    """The fields that say which cell this is. They are known before it runs."""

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
    """The stored result of one cell. docs/results.md describes each field."""

    host: str
    machine: str | None = None
    """In a run of several machines, the machine's key in the header's `machines`."""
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
    internal_error: bool = False
    """Whether the cell is `unavailable` through a fault in infermatrix itself. That always fails the run."""
    symptoms: list[str] = []
    outputs: list[OutputResult] = []
    latency: Latency | None = None
    reference: str | None = None
    doubt: str | None = None
    """For a mismatch, why the model or its expected values, and not this release, are the likely fault."""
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

    def worst_metrics(self) -> dict[str, float]:
        """Return the worst value of each metric over the outputs that have it."""
        picks = {"relative_error": max, "cosine": min, "top1_agreement": min, "noise": max}
        found = {
            key: [v for each in self.outputs if (v := (each.metrics or {}).get(key)) is not None]
            for key in picks
        }
        return {key: picks[key](values) for key, values in found.items() if values}

    @property
    def series(self) -> tuple[str, ...]:
        """Return the key that this cell shares with the same cell in other releases."""
        return (self.case, self.block, self.device, self.config, self.machine or "")


class Gpu(Record):
    """One graphics card of a machine."""

    name: str
    vendor: str
    index: int = 0
    """The card's number in the vendor's own tools."""
    driver: str | None = None
    compute_capability: str | None = None


class HostInfo(Record):
    """A machine's hardware, and the environment variables that tune frameworks on it."""

    name: str
    platform: str
    cpu: str
    cpu_features: list[str] = []
    cores: int
    gpus: list[Gpu] = []
    variables: dict[str, str] = {}


class CaseInfo(Record):
    """What a run records about a case, so that other runs can tell whether theirs is the same."""

    model: str
    hashes: dict[str, str]
    inputs: list[str]
    notes: list[str] = []


class FixedKnown(Record):
    """A `known` entry that can be deleted, because none of its cells fails any more."""

    where: str
    reason: str
    cells: int


class RunHeader(Record):
    """The contents of `run.json`, which describe the run as a whole."""

    schema_version: int = Field(default=SCHEMA, alias="schema")
    infermatrix: str
    source: str
    started: str
    finished: str | None = None
    strict: bool = False
    fail_on: list[Status] = []
    """The inconclusive statuses that fail this run. With `strict`, all of them do."""
    host: HostInfo
    cases: dict[str, CaseInfo]
    planned: list[str]
    arguments: list[str] = []
    """The SOURCE and options with which `run` would plan the same cells again."""
    nightly: bool = False
    fixed_known: list[FixedKnown] = []
    machines: dict[str, HostInfo] = {}
    """The machines that ran cells, if not just `host`. Those with the same hardware share a key."""
    merged_from: list[str] = []


class Run(Record):
    """A stored run, with its header and the results of its cells."""

    folder: str
    header: RunHeader
    cells: SkipValidation[Sequence[CellResult]]
    """In a large run, the cells are read from disk each time that they are used."""

    def machine_of(self, cell: CellResult) -> HostInfo:
        """Return the machine that the header lists for this cell."""
        return self.header.machines.get(cell.machine or "", self.header.host)

    @property
    def unexpected(self) -> list[CellResult]:
        return list(filter(self.is_unexpected, self.cells))

    def is_unexpected(self, cell: CellResult) -> bool:
        """Return whether the cell fails the run."""
        refused = INCONCLUSIVE if self.header.strict else self.header.fail_on
        return cell.internal_error or ((cell.status in FAILURES or cell.status in refused) and not cell.known)

    @property
    def nothing_judged(self) -> bool:
        return all(cell.status in INCONCLUSIVE for cell in self.cells)

    @property
    def exit_status(self) -> int:
        """Return 1 if a cell failed unexpectedly, nothing was judged or the run is unfinished, else 0."""
        return int(
            any(map(self.is_unexpected, self.cells)) or self.nothing_judged or self.header.finished is None
        )
