"""What `bisect` and `diagnose` found. The fields are their public JSON."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from harness.domain.results import CellResult, Record, SpeedChange
from harness.domain.status import Status

Config = dict[str, Any]


class SeriesIdentity(Record):
    case: str
    block: str
    framework: str
    package: str
    device: str
    config: str
    settings: Config


class ListedRelease(Record):
    version: str
    date: str | None = None
    status: Status | None = None
    """None if it was not tested."""
    seen: list[Status] = []
    """The status that each process gave."""
    symptom: str | None = None
    message: str | None = None
    median_ms: float | None = None


class Transition(Record):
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
    before: str
    after: str
    was: str
    now: str
    untested: list[str] = []


class Bisection(Record):
    series: SeriesIdentity
    probed: dict[str, Status]
    transitions: list[Transition]
    symptom_changes: list[SymptomChange] = []
    flaky: list[str] = []
    by_latency: bool = False
    unclear: list[Transition] = []
    """By latency: neighbours that may differ, where the machine was too noisy to tell."""
    answered: bool
    good: str | None = None
    bad: str | None = None
    wrong_ends: list[str] = []
    """Of `good` and `bad`, those that turned out otherwise."""
    releases: list[ListedRelease]
    reference: str
    notes: list[str] = []
    run: str


class Cost(Record):
    """Medians over fresh processes, taken in turn with those of the baseline."""

    median_ms: float
    baseline: str | None = None
    baseline_ms: float | None = None
    is_clear: bool = False
    """`speed` says slower or faster."""
    speed: SpeedChange | None = None


class Attempt(Record):
    """A config, tried on a release."""

    version: str
    change: str
    config: Config
    status: Status
    message: str | None = None
    cost: Cost | None = None


class Pairing(Record):
    """A newer release, with a change to the config and without it."""

    version: str
    change: str
    config: Config
    status: Status
    without: Status


class Reduced(Record):
    model: str
    nodes: int
    original_nodes: int
    operators: list[str]
    is_minimal: bool
    """No single node can go. False if the budget ended first."""
    reference: str
    message: str | None = None


class ScriptCheck(Record):
    """One run of repro.py."""

    version: str
    with_workaround: bool
    wanted: int
    exit_status: int | None


class Diagnosis(Record):
    series: SeriesIdentity
    version: str | None
    status: Status
    symptoms: list[str]
    answered: bool
    cell: CellResult
    workarounds: list[Config] = []
    """Whole configs, the narrowest first."""
    cures: list[Attempt] = []
    false_cures: list[Attempt] = []
    """They change the failure, and are still wrong."""
    tried: list[str] = []
    tried_all: bool = True
    """False if the budget ended first."""
    pairs: list[Pairing] = []
    on_cpu: Status | None = None
    releases: Bisection | None = None
    reduced: Reduced | None = None
    not_reduced: str | None = None
    reproducer: str | None = None
    script_checks: list[ScriptCheck] = []
    notes: list[str] = []
    run: str
