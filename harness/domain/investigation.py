"""The results of `bisect` and `diagnose`. The fields are their public JSON."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from harness.domain.results import CellResult, Record, Report, SpeedChange
from harness.domain.status import Status

Config = dict[str, Any]


class SeriesIdentity(Record):
    """One case, block, device and config, which a search follows across releases."""

    case: str
    block: str
    framework: str
    package: str
    device: str
    config: str
    settings: Config


class ListedRelease(Record):
    """One release in the range of a bisection, whether or not it was tested."""

    version: str
    date: str | None = None
    status: Status | None = None
    """This is None if the release was not tested."""
    seen: list[Status] = []
    """The status that each process gave."""
    symptom: str | None = None
    message: str | None = None
    median_ms: float | None = None


class Transition(Record):
    """A change of status or speed between two tested releases, with any untested ones between them."""

    before: str
    after: str
    was: Status
    now: Status | Literal["slower", "faster"]
    untested: list[str] = []
    speed: SpeedChange | None = None

    @model_serializer(mode="wrap")
    def _speed_only_if_timed(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key != "speed" or value}


class SymptomChange(Record):
    """Two tested releases that have the same status, but fail with different symptoms."""

    before: str
    after: str
    was: str
    now: str
    untested: list[str] = []


class Bisection(Report):
    """The result of searching a series for the releases at which its behaviour changes."""

    series: SeriesIdentity
    probed: dict[str, Status]
    transitions: list[Transition]
    symptom_changes: list[SymptomChange] = []
    flaky: list[str] = []
    by_latency: bool = False
    unclear: list[Transition] = []
    """In a search by latency, the neighbouring releases that the machine was too noisy to compare."""
    answered: bool
    good: str | None = None
    bad: str | None = None
    wrong_ends: list[str] = []
    """The releases given as `good` or `bad` that turned out not to be so."""
    releases: list[ListedRelease]
    reference: str
    doubt: str | None = None
    """Why the model or its expected values, and not a release, are the likely fault."""
    internal_error: str | None = None
    """The message of a cell in which infermatrix itself failed. The search then has no answer."""
    notes: list[str] = []
    run: str


class Cost(Record):
    """A workaround's median latency, measured in fresh processes that alternate with those of a baseline."""

    median_ms: float
    baseline: str | None = None
    baseline_ms: float | None = None
    is_clear: bool = False
    """True if the verdict in `speed` is `slower` or `faster`."""
    speed: SpeedChange | None = None


class Attempt(Record):
    """The result of trying one config on one release."""

    version: str
    change: str
    config: Config
    status: Status
    message: str | None = None
    cost: Cost | None = None


class Pairing(Record):
    """The statuses of a newer release with a change to the config, and without it."""

    version: str
    change: str
    config: Config
    status: Status
    without: Status


class Reduced(Record):
    """A smaller model that still shows the failure."""

    model: str
    nodes: int
    original_nodes: int
    operators: list[str]
    is_minimal: bool
    """True if removing any one node hides the failure. It is False if the budget ended first."""
    reference: str
    message: str | None = None


class ScriptCheck(Record):
    """One trial run of repro.py, with the exit status that it should have and the one that it had."""

    version: str
    with_workaround: bool
    wanted: int
    exit_status: int | None


class Diagnosis(Report):
    """Everything that `diagnose` learned about one failing cell."""

    series: SeriesIdentity
    version: str | None
    status: Status
    symptoms: list[str]
    answered: bool
    cell: CellResult
    workarounds: list[Config] = []
    """The complete configs that avoid the failure, with the smallest change first."""
    cures: list[Attempt] = []
    false_cures: list[Attempt] = []
    """The configs that change the failure, but still give wrong results."""
    tried: list[str] = []
    tried_all: bool = True
    """This is False if the budget ended before every flag was tried."""
    pairs: list[Pairing] = []
    on_cpu: Status | None = None
    releases: Bisection | None = None
    reduced: Reduced | None = None
    not_reduced: str | None = None
    reproducer: str | None = None
    script_checks: list[ScriptCheck] = []
    internal_error: str | None = None
    """The message of a cell in which infermatrix itself failed. The diagnosis then has no answer."""
    notes: list[str] = []
    run: str
