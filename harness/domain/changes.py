"""What changed between two runs. The fields are the public JSON of `diff` and `nightly`."""

from __future__ import annotations

from typing import Literal

from harness.domain.investigation import Transition
from harness.domain.results import FixedKnown, Record, SpeedChange
from harness.domain.status import Status

ChangeKind = Literal["broke", "fixed", "changed", "slower", "faster", "new", "gone"]


class Difference(Record):
    """Something other than a result, such as a package, an image's digest, a driver or the model."""

    what: str
    old: str | None
    new: str | None


class Change(Record):
    kind: ChangeKind
    regression: bool = False
    case: str
    block: str
    framework: str
    device: str
    config: str
    hardware: str | None = None
    id: str | None
    """In the new run. None for a cell that has left the matrix."""
    version: str | None
    old_id: str | None = None
    old_version: str | None = None
    """What it was compared with: the same release in the old run, or the release before."""
    was: Status | None = None
    now: Status | None = None
    known: bool = False
    was_known: bool = False
    by_chance: bool = False
    """It failed, and passed when it was run again."""
    message: str | None = None
    differences: list[Difference] = []
    speed: SpeedChange | None = None
    transitions: list[Transition] = []
    """Where a bisection placed it."""


class Diff(Record):
    old: str | None
    """None on the first night."""
    new: str
    changes: list[Change]
    differences: list[Difference] = []
    fixed_known: list[FixedKnown] = []
    notes: list[str] = []

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]
