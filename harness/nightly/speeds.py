"""Changes of speed between runs. Two nights' timings raise a suspicion, and only a race settles it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from harness.domain.changes import Change, Diff
from harness.domain.results import CellResult, Run, SpeedChange
from harness.engine.benchmark import SECONDS_FOR_A_CELL, race, speed_of
from harness.errors import BadInput, Unavailable
from harness.judge.speed import MATTERS, MATTERS_MS
from harness.nightly.comparing import Comparison, Pairing, change_for, in_order
from harness.nightly.differences import between_cells, case_facts, machine_facts, software_of
from harness.nightly.workbench import Workbench, as_it_was

ALWAYS_RACED, MOST_RACED = 8, 40
"""A real change can hide behind a quieter night, so a few are raced without any suspicion."""
WorkbenchOpener = Callable[[], AbstractContextManager[Workbench]]


def with_speeds(
    comparison: Comparison, new: Run, open_workbench: WorkbenchOpener, seconds: float | None
) -> Diff:
    speeds, notes, to_race = [], [], []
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
            to_race.append(pairing)
        elif _suspicion(pairing) > MATTERS and _is_other_machine(pairing, new):
            notes.append("The machine or its driver differs, so the two runs' timings are not compared.")
    to_race.sort(key=_suspicion, reverse=True)
    suspects = sum(_suspicion(each) > MATTERS for each in to_race)
    if suspects > MOST_RACED:
        notes.append(f"Of {suspects} suspected changes of speed, only the largest {MOST_RACED} were checked.")
    to_race = to_race[: min(max(suspects, ALWAYS_RACED), MOST_RACED)]
    with ExitStack() as stack:
        workbench = None
        for pairing in to_race:
            try:
                workbench = workbench or stack.enter_context(open_workbench())
                share_s = seconds / len(to_race) if seconds else 2 * SECONDS_FOR_A_CELL
                speeds.append((pairing, speed := _side_by_side(pairing, new, workbench, share_s)))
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
    less, more = sorted(each.latency.median_ms for each in (pairing.cell, pairing.before) if each.latency)
    return more / less if less > 0 and more - less >= MATTERS_MS else 1.0


def _side_by_side(pairing: Pairing, new: Run, workbench: Workbench, seconds: float) -> SpeedChange:
    with workbench.bench_for(pairing.cell, new) as bench:
        entrants = []
        for stored in (pairing.cell, pairing.before):
            cell = as_it_was(stored, pairing.cell, bench)
            result = bench.check(cell)
            if result.status != "pass" or (entrant := bench.entrant(cell, result)) is None:
                raise Unavailable(f"here, {_named(stored)} is {result.status}")
            entrants.append(entrant)
        own, other = entrants
        race(entrants, lambda: [(own, other)], seconds, bench.progress.say)
        if (speed := speed_of(own, other)) is None:
            raise Unavailable(own.problem or other.problem or "one of the two was wrong while it was timed")
        return speed.model_copy(update={"against": pairing.before.id})


def _named(cell: CellResult) -> str:
    return f"{cell.block} {cell.version}"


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
