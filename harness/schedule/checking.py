"""Running one cell, and judging it."""

from __future__ import annotations

from dataclasses import dataclass

from harness.domain.case import Case, Reference
from harness.domain.outcome import Outcome, Purpose, job_for
from harness.domain.plan import Cell
from harness.domain.results import CellResult
from harness.judge.verdict import Verdict, context_for
from harness.schedule import recording
from harness.schedule.probing import judge_with_care
from harness.schedule.station import Station


@dataclass(frozen=True)
class Checked:
    """Its outcome's files are the caller's to discard."""

    result: CellResult
    outcome: Outcome
    verdict: Verdict


def check_cell(
    cell: Cell, case: Case, reference: Reference, station: Station, purpose: Purpose = "repeat"
) -> Checked:
    outcome = station.run(job_for(case, cell.device, cell.settings, purpose))
    verdict = judge_with_care(outcome, case, reference, station)
    result = recording.record(
        cell,
        verdict,
        station.host,
        package=station.package,
        version=station.version,
        environment=station.info,
        reference=reference.description,
        precision=None if outcome.failure else context_for(case, outcome.observation.precision).precision,
        **recording.observed_fields(cell, outcome, station.host),
    )
    return Checked(result, outcome, verdict)
