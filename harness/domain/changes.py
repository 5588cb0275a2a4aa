"""The changes between two runs. The fields are the public JSON of `diff` and `nightly`."""

from __future__ import annotations

from typing import Literal

from harness.domain.investigation import Transition
from harness.domain.results import FixedKnown, Record, Report, SpeedChange
from harness.domain.status import Status

ChangeKind = Literal["broke", "fixed", "changed", "slower", "faster", "new", "gone"]
# These values of `Difference.what` are part of the public JSON.
BUILD_KEY, PACKAGE_KEY_PREFIX = "build", "package "


class Difference(Record):
    """A change in something other than a result, such as a package, an image, a driver or the model."""

    what: str
    old: str | None
    new: str | None

    @property
    def comes_with_release(self) -> bool:
        """Return whether this is a package or the build, which differ between any two releases."""
        return self.what.startswith((PACKAGE_KEY_PREFIX, BUILD_KEY))


class Change(Record):
    """How one cell's result differs from the result that it was compared with."""

    kind: ChangeKind
    regression: bool = False
    case: str
    block: str
    framework: str
    device: str
    config: str
    hardware: str | None = None
    id: str | None
    """The cell's id in the new run. It is None if the cell has left the matrix."""
    version: str | None
    old_id: str | None = None
    old_version: str | None = None
    """The release that it was compared with: the same one in the old run, or the one before it."""
    was: Status | None = None
    now: Status | None = None
    known: bool = False
    was_known: bool = False
    by_chance: bool = False
    """True if the cell failed, and then passed when it was run again."""
    message: str | None = None
    differences: list[Difference] = []
    speed: SpeedChange | None = None
    transitions: list[Transition] = []
    """The releases at which a bisection found the change."""


class Diff(Report):
    """All the changes from one run to another."""

    old: str | None
    """The folder of the old run. It is None if there is no earlier run."""
    new: str
    changes: list[Change]
    differences: list[Difference] = []
    fixed_known: list[FixedKnown] = []
    notes: list[str] = []

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]
