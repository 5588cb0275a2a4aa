"""Running one cell on each of its case's input sets, and judging it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from harness.domain.case import Case, Reference
from harness.domain.formats import in_format, model_for
from harness.domain.outcome import Outcome, Purpose, job_for
from harness.domain.plan import Cell
from harness.domain.results import CellResult
from harness.frameworks import FRAMEWORKS
from harness.judge.verdict import Verdict, context_for
from harness.schedule import recording
from harness.schedule.probing import judge_with_care
from harness.schedule.station import Station

MILDEST_FIRST = ("pass", "unjudged", "unavailable", "unsupported", "flaky", "mismatch")


@dataclass(frozen=True)
class Checked:
    """For the input set that went worst. Its outcome's files are the caller's to discard."""

    result: CellResult
    outcome: Outcome
    verdict: Verdict
    case: Case
    reference: Reference


def as_cell_sees(cell: Cell, case: Case, reference: Reference) -> tuple[Case, Reference]:
    return in_format(case, reference, model_for(case, FRAMEWORKS[cell.framework].formats, cell.settings))


def check_cell(
    cell: Cell, case: Case, reference: Reference, station: Station, purpose: Purpose = "repeat"
) -> Checked:
    case, reference = as_cell_sees(cell, case, reference)
    worst = _check_set(cell, case, reference, station, purpose)
    if not case.further_sets:
        return worst
    statuses, position = [worst.result.status], 0
    for further in zip(case.further_sets, reference.further_sets, strict=True):
        checked = _check_set(cell, *further, station, purpose)
        if _severity(checked) > _severity(worst):
            worst, checked, position = checked, worst, len(statuses)
        statuses.append((worst if position == len(statuses) else checked).result.status)
        checked.outcome.discard()
    message = (
        worst.result.message and f"on input set {position + 1} ({worst.case.label}), {worst.result.message}"
    )
    changes = {"input_set": position, "input_sets": statuses, "message": message}
    return replace(worst, result=worst.result.model_copy(update=changes))


def _severity(checked: Checked) -> int:
    return (*MILDEST_FIRST, checked.result.status).index(checked.result.status)


def _check_set(cell: Cell, case: Case, reference: Reference, station: Station, purpose: Purpose) -> Checked:
    outcome = station.run(job_for(case, cell.device, cell.settings, purpose))
    verdict = judge_with_care(outcome, case, reference, station, cell.settings)
    result = recording.record(
        cell,
        verdict,
        station.host,
        package=station.package,
        version=station.version,
        environment=station.info,
        reference=reference.description,
        precision=None if outcome.failure else context_for(case, outcome.observation.precision).precision,
        model_format=case.model.format,
        **recording.observed_fields(cell, outcome, station.host),
    )
    return Checked(result, outcome, verdict, case, reference)
