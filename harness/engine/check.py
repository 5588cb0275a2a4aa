"""Running a cell on each of its case's input sets, and judging what comes back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from harness.domain.case import Case
from harness.domain.format_matching import in_format, model_for
from harness.domain.job import Outcome, Purpose, job_for
from harness.domain.plan import Cell, UserTolerance
from harness.domain.reference import Reference
from harness.domain.results import CellResult
from harness.engine import recording
from harness.engine.judging import OutcomeJudge
from harness.execution.base import Executor
from harness.frameworks import FRAMEWORKS
from harness.judge.verdict import Verdict, context_for

MILDEST_FIRST = ("pass", "unjudged", "unavailable", "unsupported", "flaky", "mismatch")


@dataclass(frozen=True)
class Subject:
    """What a cell is checked on: a model with its inputs, and the outputs that are held to be right."""

    case: Case
    reference: Reference

    @property
    def input_sets(self) -> list[Subject]:
        """The same subject, split into one for each input set."""
        cases = (replace(self.case, further_sets=()), *self.case.further_sets)
        references = (replace(self.reference, further_sets=()), *self.reference.further_sets)
        return list(map(Subject, cases, references))

    def for_cell(self, cell: Cell) -> Subject:
        """Return the subject in the model format that the cell's framework and config take."""
        model = model_for(self.case, FRAMEWORKS[cell.framework].formats, cell.settings)
        return Subject(*in_format(self.case, self.reference, model))


@dataclass(frozen=True)
class Checked:
    """A cell's result, with the outcome of the input set that went worst. The caller discards its files."""

    result: CellResult
    outcome: Outcome
    verdict: Verdict
    subject: Subject


def run_and_judge(
    cell: Cell, subject: Subject, executor: Executor, judge: OutcomeJudge, purpose: Purpose
) -> Checked:
    """Run each input set in a process of its own, and return the worst of the verdicts."""
    first, *further = subject.for_cell(cell).input_sets
    worst = _check_set(cell, first, executor, judge, purpose)
    if not further:
        return worst
    statuses, position = [worst.result.status], 0
    for each in further:
        checked = _check_set(cell, each, executor, judge, purpose)
        statuses.append(checked.result.status)
        if _severity(checked) > _severity(worst):
            worst, checked, position = checked, worst, len(statuses) - 1
        checked.outcome.discard()
    label, message = worst.subject.case.label, worst.result.message
    message = message and f"on input set {position + 1} ({label}), {message}"
    changes = {"input_set": position, "input_sets": statuses, "message": message}
    return replace(worst, result=worst.result.model_copy(update=changes))


def _severity(checked: Checked) -> int:
    return (*MILDEST_FIRST, checked.result.status).index(checked.result.status)


def _check_set(
    cell: Cell, subject: Subject, executor: Executor, judge: OutcomeJudge, purpose: Purpose
) -> Checked:
    case = subject.case
    outcome = executor.run(job_for(case, cell.device, cell.settings, purpose))
    verdict = judge.judge(outcome, case, subject.reference, executor, cell.settings)
    observed = recording.observed_fields(cell, outcome, executor.host)
    observed["warnings"] += verdict.warnings
    result = recording.record(
        cell,
        verdict,
        executor.host,
        package=executor.package,
        version=executor.version,
        environment=executor.info,
        reference=subject.reference.description,
        precision=None if outcome.failure else context_for(case, outcome.observation.precision).precision,
        model_format=case.model.format.name,
        **observed,
    )
    return Checked(result, outcome, verdict, subject)


def with_evidence(checked: Checked, log_name: str = "log.txt") -> tuple[CellResult, dict[str, str | Path]]:
    """Return the result, with its pictures named, and the files to store beside it.

    The files are the log and, for each output that did not pass, its values, the reference and pictures.
    They are numbered by the output's position in `outputs`.
    """
    case, reference = checked.subject.case, checked.subject.reference
    outcome, got, right = checked.outcome, checked.verdict.evidence, reference.outputs
    files: dict[str, str | Path] = {log_name: outcome.log} if outcome.log else {}
    outputs = list(checked.result.outputs)
    for position, output in enumerate(outputs):
        if output.name not in got:
            continue
        files[f"output-{position}.npy"] = got[output.name]
        if output.name in right:
            from harness.pictures.choice import draw_output

            files[f"reference-{position}.npy"] = right[output.name]
            precisions = (outcome.observation.precision, reference.precision)
            context = context_for(case, *precisions, output=output.name)
            if output.tolerance is not None and output.tolerance.limits:
                context = replace(context, user=UserTolerance(output.tolerance.rtol, output.tolerance.atol))
            drawn = draw_output(output.name, got, right, case, context, outcome.folder / str(position))
            files |= {path.name: path for path in drawn}
            outputs[position] = output.model_copy(update={"pictures": [path.name for path in drawn]})
    return checked.result.model_copy(update={"outputs": outputs}), files
