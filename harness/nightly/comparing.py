"""Finding the changes of status from one run to another. Nothing is run here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness import versions
from harness.domain.changes import Change, ChangeKind, Diff
from harness.domain.results import CellResult, Run
from harness.domain.status import FAILURES, RAN_ON_DEVICE, UNTESTABLE
from harness.investigate.bisection import symptom_of
from harness.nightly.differences import between_cells, between_runs
from harness.nightly.history import History, series_of
from harness.report.machine_labels import grouped

ORDER: tuple[ChangeKind, ...] = ("broke", "slower", "gone", "fixed", "faster", "changed", "new")
FLAKY_OUTCOMES = {"pass", "mismatch", "flaky"}
Stored = tuple[CellResult, Run]


@dataclass(frozen=True)
class Pairing:
    """A new cell, and the earlier one that it was compared with."""

    cell: CellResult
    before: CellResult
    before_run: Run


@dataclass(frozen=True)
class Comparison:
    """The changes of status, and the pairs of cells whose speeds can be compared next."""

    diff: Diff
    pairings: list[Pairing]


def compare_runs(old: Run, new: Run, history: History) -> Comparison:
    """Compare each cell of `new` with its counterpart in `old` or, failing that, in `history`."""
    comparer = _Comparer(old, new, history)
    changes = [change for cell in comparer.new_cells if (change := comparer.change_of(cell))]
    changes += comparer.departures()
    diff = Diff(
        old=old.folder,
        new=new.folder,
        changes=in_order(changes),
        differences=between_runs(comparer.followed, old, new),
        fixed_known=new.header.fixed_known,
    )
    return Comparison(diff, comparer.pairings)


def in_order(changes: Iterable[Change]) -> list[Change]:
    """Sort changes for a report, with the regressions first."""
    return sorted(changes, key=lambda change: (not change.regression, ORDER.index(change.kind)))


def change_for(kind: ChangeKind, cell: CellResult, before: CellResult | None, **facts: Any) -> Change:
    """Build the record of a change to `cell`. `facts` sets the other fields."""
    named = (
        "case",
        "block",
        "framework",
        "device",
        "config",
        "hardware",
        "id",
        "version",
        "known",
        "message",
    )
    fields = {**{name: getattr(cell, name) for name in named}, "now": cell.status}
    if before is not None:
        fields |= {"old_id": before.id, "old_version": before.version, "was": before.status}
        fields["was_known"] = before.known
    return Change(kind=kind, **{**fields, **facts})


def may_be_chance(cell: CellResult) -> bool:
    """Return whether a cell failed in a way that a busy machine or a race can cause."""
    return cell.status in ("flaky", "timeout") or cell.signal == "SIGKILL"


class _Comparer:
    def __init__(self, old: Run, new: Run, history: History) -> None:
        self._old, self._new, self._history = old, new, history
        self.new_cells, self._old_cells = list(new.cells), list(old.cells)
        self._tonight, self._last = _by_series(self.new_cells), _by_series(self._old_cells)
        self._working = {_device_of(cell) for cell in self.new_cells if _used_device(cell)}
        self.pairings: list[Pairing] = []
        self.followed: list[tuple[CellResult, CellResult]] = []

    def change_of(self, cell: CellResult) -> Change | None:
        """Return what changed for one cell of the new run, if anything did."""
        series = self._beside(cell, self._last)
        same = next((each for each in series if _is_same_release(each, cell)), None)
        replaced = [each for each in series if each.requested == cell.requested and not self._is_kept(each)]
        if follows := same or (replaced[-1] if replaced else None):
            self.followed.append((follows, cell))
        if cell.status in UNTESTABLE:
            return self._untested(cell, follows, series)
        found = self._baseline(cell, same, replaced)
        if found is None:
            return change_for("changed" if same else "new", cell, same)
        before, run = found
        self.pairings.append(Pairing(cell, before, run))
        if change := self._transition(before, run, cell):
            return change
        if same is None:
            return None if _is_same_release(before, cell) else change_for("new", cell, before)
        return change_for("changed", cell, same) if same.status in UNTESTABLE else None

    def departures(self) -> Iterator[Change]:
        """Yield the cells that have left the matrix. A release that a newer one replaced has not left."""
        followed = {old.id for old, _ in self.followed} | {each.before.id for each in self.pairings}
        for cell in self._old_cells:
            if cell.id not in followed and not self._is_kept(cell) and not self._is_unlisted(cell):
                yield change_for("gone", cell, cell, id=None, now=None, message=None, known=False)

    def _is_kept(self, old: CellResult) -> bool:
        return any(_is_same_release(old, each) for each in self._beside(old, self._tonight))

    def _is_unlisted(self, old: CellResult) -> bool:
        """Return whether the cell's range could not be resolved tonight, which another cell reports."""
        tonight = self._beside(old, self._tonight)
        return any(each.version is None and each.requested == old.requested for each in tonight)

    def _beside(self, cell: CellResult, run: dict[tuple[str, ...], list[CellResult]]) -> list[CellResult]:
        """Return the cell's series in one run. If several machines ran it, take the most similar one's."""
        series = run.get(series_of(cell), [])
        both = (self._last.get(series_of(cell), []), self._tonight.get(series_of(cell), []))
        if not any(_is_side_by_side(each) for each in both):
            return series
        for alike in (("machine", "host"), ("machine",), ("host",), ("hardware",)):
            if found := [each for each in series if all(getattr(each, k) == getattr(cell, k) for k in alike)]:
                return found
        return []

    def _earlier(self, cell: CellResult) -> Iterator[Stored]:
        """Yield the cell's series in the old run and in the runs before it, newest first."""
        yield from ((each, self._old) for each in self._beside(cell, self._last))
        is_alone = not _is_side_by_side(self._tonight[series_of(cell)])
        yield from (
            each for each in self._history.of_series(cell) if is_alone or each[0].machine == cell.machine
        )

    def _untested(
        self, cell: CellResult, follows: CellResult | None, series: list[CellResult]
    ) -> Change | None:
        """Return the change for a cell that has no verdict tonight. A device that is gone is a regression."""
        if cell.stage == "device" and _device_of(cell) not in self._working:
            ran = next(filter(_used_device, series), None)
            telling = (
                each for each, _ in self._earlier(cell) if _used_device(each) or each.stage == "device"
            )
            if (last := ran or next(telling, None)) and _used_device(last):
                return change_for("gone", cell, last, regression=not cell.known)
        if follows is None:
            return change_for("new", cell, None)
        return None if follows.status == cell.status else change_for("changed", cell, follows)

    def _baseline(
        self, cell: CellResult, same: CellResult | None, replaced: list[CellResult]
    ) -> Stored | None:
        """Find the cell to compare with: its own last verdict or, for a new release, the previous one's."""
        if same is not None and _can_judge(same, cell):
            return self._steady((same, self._old), cell)
        known = list(self._earlier(cell))
        if not known:
            return None
        if own := [each for each in known if _is_same_release(each[0], cell) and _can_judge(each[0], cell)]:
            return self._steady(own[0], cell)
        tonight = [(each, self._new) for each in self._beside(cell, self._tonight) if each is not cell]
        usable = [each for each in (*tonight, *known) if _can_judge(each[0], cell)]
        older = [each for each in usable if _order(each[0]) < _order(cell)]
        # With none older, `latest` has gone back, as it does when a release is yanked.
        older = older or [each for each in usable if any(each[0] is other for other in replaced)]
        return self._steady(max(older, key=lambda each: _order(each[0])), cell) if older else None

    def _steady(self, found: Stored, cell: CellResult) -> Stored:
        """Look past a failure that was chance, so that one bad night does not hide a real failure."""
        if cell.status == found[0].status and not self._history.was_chance(*found):
            return found
        if may_be_chance(found[0]) or self._history.was_chance(*found):
            own = (each for each in self._earlier(cell) if _is_same_release(each[0], found[0]))
            for each in own:
                if each[0].status == "pass":
                    return each
                if (
                    each[0].status not in UNTESTABLE
                    and each[0] is not found[0]
                    and not self._history.was_chance(*each)
                ):
                    break
        return found

    def _transition(self, before: CellResult, run: Run, cell: CellResult) -> Change | None:
        """Classify the step from `before` to `cell`. A flaky release may flip without a report."""
        if (before.status, symptom_of(before)) == (cell.status, symptom_of(cell)):
            return None
        differences = between_cells(before, run, cell, self._new)
        is_same = _is_same_release(before, cell)
        is_same_setup = is_same and not differences
        if is_same_setup and before.status == cell.status:
            return None
        if {before.status, cell.status} <= FLAKY_OUTCOMES and self._was_seen_flaky(before, cell):
            if is_same or (before.status, cell.status) == ("pass", "flaky"):
                is_silent = is_same_setup or (is_same and "mismatch" not in (before.status, cell.status))
                return None if is_silent else change_for("changed", cell, before, differences=differences)
        elif self._history.was_chance(cell, self._new):
            return change_for("changed", cell, before, differences=differences, by_chance=True)
        elif is_same_setup and may_be_chance(cell):
            return change_for("changed", cell, before)
        if cell.status == "pass":
            return change_for("fixed", cell, before, differences=differences)
        if before.status in ("pass", "unjudged"):
            return change_for("broke", cell, before, differences=differences, regression=not cell.known)
        return change_for("changed", cell, before, differences=differences)

    def _was_seen_flaky(self, before: CellResult, cell: CellResult) -> bool:
        """Return whether the release has been `flaky`, so that it may pass one night and fail the next."""
        earlier = (each for each, _ in self._earlier(cell) if _is_same_release(each, before))
        return before.status == "flaky" or any(each.status == "flaky" for each in earlier)


def _by_series(cells: Sequence[CellResult]) -> dict[tuple[str, ...], list[CellResult]]:
    return grouped(sorted(cells, key=_order), series_of)


def _order(cell: CellResult) -> Any:
    return versions.sort_key(cell.version)


def _is_side_by_side(series: Sequence[CellResult]) -> bool:
    return len({(each.version, each.requested) for each in series}) < len(series) or (
        len({each.machine for each in series}) > 1
    )


def _is_same_release(first: CellResult, second: CellResult) -> bool:
    if first.version is None or second.version is None:
        return first.requested == second.requested and (
            first.version == second.version or first.id == second.id
        )
    return first.version == second.version


def _can_judge(before: CellResult, cell: CellResult) -> bool:
    """Return whether `before` is a baseline for `cell`. An unjudged cell still shows that it once ran."""
    stopped_running = cell.status in (FAILURES - RAN_ON_DEVICE) | {"unsupported"}
    return before.status not in UNTESTABLE or (
        before.status == "unjudged" and before.runs > 0 and stopped_running
    )


def _device_of(cell: CellResult) -> tuple[str, ...]:
    return cell.block, cell.device, cell.machine or ""


def _used_device(cell: CellResult) -> bool:
    return cell.status not in ("unavailable", "fallback", "unsupported")
