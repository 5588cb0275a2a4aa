"""Looking into each new regression, to see whether it is real and which release brought it."""

from __future__ import annotations

from pathlib import Path

from harness import versions
from harness.domain.changes import Change, Diff
from harness.domain.results import Run
from harness.errors import BadInput, Unavailable
from harness.investigate.bisection import bisect_releases
from harness.investigate.investigation import Investigation
from harness.investigate.latency_bisection import bisect_speed
from harness.investigate.releases import ReleaseList
from harness.nightly.comparing import in_order
from harness.nightly.rerun import Reopener, as_it_was
from harness.store.reader import read_cell

RETRIES = 3
MOST_FOLLOWED = 10
TRANSIENT = ("error", "crash", "timeout")


def follow_up(diff: Diff, run: Run, reopen: Reopener, will_bisect: bool) -> Diff:
    """Run again the failures that may be chance, and bisect the regressions between two releases."""
    changes, notes, followed = [], list(diff.notes), 0
    for change in diff.changes:
        is_between = will_bisect and change.regression and _is_between_releases(change)
        if change.id and (is_between or _is_worth_a_retry(change)):
            followed += 1
            try:
                if followed <= MOST_FOLLOWED:
                    change, note = _followed(change, change.id, run, reopen)
                    notes += [note] if note else []
            except (BadInput, Unavailable) as error:
                notes.append(f"{change.id} could not be looked into: {error.cause}.")
        changes.append(change)
    if followed > MOST_FOLLOWED:
        notes.append(f"Only the first {MOST_FOLLOWED} of {followed} regressions were looked into.")
    return diff.model_copy(update={"changes": in_order(changes), "notes": notes})


def _is_worth_a_retry(change: Change) -> bool:
    """Return whether a failure may be chance. Wrong values after a change always count, even if rare."""
    if change.version != change.old_version or change.was != "pass" or change.known:
        return False
    return change.now in TRANSIENT or (
        change.now == "mismatch" and change.regression and not change.differences
    )


def _as_chance(change: Change) -> Change:
    return change.model_copy(update={"kind": "changed", "regression": False, "by_chance": True})


def _is_between_releases(change: Change) -> bool:
    are_releases = all(versions.parse(each or "") for each in (change.version, change.old_version))
    return change.kind in ("broke", "slower") and are_releases and change.version != change.old_version


def _followed(change: Change, identity: str, run: Run, reopen: Reopener) -> tuple[Change, str | None]:
    stored = read_cell(Path(run.folder), identity)
    with reopen(stored) as investigation:
        if _is_between_releases(change):
            return _bisected(change, investigation)
        cell = (
            as_it_was(stored, stored, investigation)
            if stored.environment
            else investigation.series.cell(stored.requested)
        )
        if any(investigation.check(cell).status == "pass" for _ in range(RETRIES)):
            return _as_chance(change), None
        return change.model_copy(update={"kind": "broke", "regression": True}), None


def _bisected(change: Change, investigation: Investigation) -> tuple[Change, str | None]:
    if investigation.series.holds_one_release:
        return change, None
    releases = ReleaseList(investigation.series, investigation.backend.engine)
    good, bad = releases.find(str(change.old_version), "--good"), releases.find(str(change.version), "--bad")
    if good == bad:
        return change, None
    investigation.session.references.trusted = investigation.series.cell(good)
    entries = releases.entries([good, bad])
    if change.kind == "broke":
        found = bisect_releases(investigation, investigation.series, entries, good, bad, everything=False)
    elif abs((names := [each.version for each in entries]).index(good) - names.index(bad)) > 1:
        found = bisect_speed(investigation, entries, good, bad, False, None)
    else:
        return change, None
    # The search's first test may be tonight's own cell.
    seen = next((each.seen for each in found.releases if each.version == bad), [])
    if change.now in TRANSIENT and seen[1:] and set(seen[1:]) == {"pass"}:
        return _as_chance(change), None
    note = None
    if good in found.wrong_ends or good in found.flaky:
        older = f"{change.block} {good}"
        note = f"{change.case} is now {found.probed[good]} in {older}, so {bad} may not be to blame."
    elif not found.answered:
        note = f"Bisecting {change.id} gave no answer; its cells are in {found.run}."
    return change.model_copy(update={"transitions": found.transitions}), note
