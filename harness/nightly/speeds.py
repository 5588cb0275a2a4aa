"""Finding changes of speed between runs.

Two nights' timings only raise a suspicion. It is settled by timing both cells again, side by side.
"""

from __future__ import annotations

from harness.domain.changes import Change, Diff
from harness.domain.results import Run, SpeedChange
from harness.engine.benchmark import SECONDS_FOR_A_CELL, speed_of
from harness.errors import BadInput, Unavailable
from harness.judge.speed import MATTERS, MATTERS_MS
from harness.nightly.comparing import Comparison, Pairing, change_for, in_order
from harness.nightly.differences import between_cells, case_facts, machine_facts, software_of
from harness.nightly.rerun import Reopener, as_it_was

ALWAYS_TIMED, MOST_TIMED = 8, 40
"""A real change can hide behind a quieter night, so a few are timed again without any suspicion."""


def with_speeds(comparison: Comparison, new: Run, reopen: Reopener, seconds: float | None) -> Diff:
    """Return the comparison's diff with the confirmed changes of speed added."""
    speeds, notes, to_time = [], [], []
    for pairing in filter(lambda each: _is_comparable(each, new), comparison.pairings):
        assert pairing.cell.latency is not None
        own = pairing.cell.latency.versus_previous
        if (
            pairing.before_run is new
            and own
            and own.against == pairing.before.id
            and own.verdict != "unclear"
        ):
            speeds.append((pairing, own))
        elif software_of(pairing.before) != software_of(pairing.cell):
            to_time.append(pairing)
        elif _suspicion(pairing) > MATTERS and _is_other_machine(pairing, new):
            notes.append("The machine or its driver differs, so the two runs' timings are not compared.")
    to_time.sort(key=_suspicion, reverse=True)
    suspects = sum(_suspicion(each) > MATTERS for each in to_time)
    if suspects > MOST_TIMED:
        notes.append(f"Of {suspects} suspected changes of speed, only the largest {MOST_TIMED} were checked.")
    to_time = to_time[: min(max(suspects, ALWAYS_TIMED), MOST_TIMED)]
    for pairing in to_time:
        try:
            share_s = seconds / len(to_time) if seconds else 2 * SECONDS_FOR_A_CELL
            speeds.append((pairing, speed := _side_by_side(pairing, reopen, share_s)))
            if speed.verdict == "unclear":
                raise Unavailable("the host was too noisy to tell")
        except (BadInput, Unavailable) as error:
            if _suspicion(pairing) > MATTERS:
                notes.append(
                    f"{pairing.cell.id} may have changed speed, which is unconfirmed: {error.cause}."
                )
    found = [_change(pairing, speed, new) for pairing, speed in speeds if speed.is_change]
    told = {change.id for change in found}
    changes = [*found, *(each for each in comparison.diff.changes if each.id not in told)]
    return comparison.diff.model_copy(
        update={"changes": in_order(changes), "notes": list(dict.fromkeys(notes))}
    )


def _is_comparable(pairing: Pairing, new: Run) -> bool:
    cell, before = pairing.cell, pairing.before
    is_same_case = case_facts(cell.case, new) == case_facts(cell.case, pairing.before_run)
    return is_same_case and all(each.status == "pass" and each.latency for each in (cell, before))


def _is_other_machine(pairing: Pairing, new: Run) -> bool:
    old, own = machine_facts(pairing.before, pairing.before_run), machine_facts(pairing.cell, new)
    return any(old[key] != own[key] for key in ("CPU", "cores", "GPUs", "driver"))


def _suspicion(pairing: Pairing) -> float:
    """Return the ratio of the two nights' medians, the larger over the smaller."""
    less, more = sorted(each.latency.median_ms for each in (pairing.cell, pairing.before) if each.latency)
    return more / less if less > 0 and more - less >= MATTERS_MS else 1.0


def _side_by_side(pairing: Pairing, reopen: Reopener, seconds: float) -> SpeedChange:
    """Set up the old cell's environment and the new one's, and time them in alternating rounds."""
    with reopen(pairing.cell) as investigation:
        checked = []
        for stored in (pairing.cell, pairing.before):
            cell = as_it_was(stored, pairing.cell, investigation)
            result = investigation.check(cell)
            if result.status != "pass":
                raise Unavailable(f"here, {stored.block} {stored.version} is {result.status}")
            checked.append((investigation.assign(cell), result))
        own, other = investigation.session.benchmark(checked, lambda both: [(both[0], both[1])], seconds)
        if (speed := speed_of(own, other)) is None:
            raise Unavailable(own.problem or other.problem or "one of the two was wrong while it was timed")
        return speed.model_copy(update={"against": pairing.before.id})


def _change(pairing: Pairing, speed: SpeedChange, new: Run) -> Change:
    is_slower = speed.verdict == "slower"
    differences = between_cells(pairing.before, pairing.before_run, pairing.cell, new)
    return change_for(
        "slower" if is_slower else "faster",
        pairing.cell,
        pairing.before,
        regression=is_slower,
        speed=speed,
        differences=differences,
    )
