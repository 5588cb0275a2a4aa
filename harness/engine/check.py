"""Running one cell on each of its case's input sets, and judging it."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.domain.case import Case, Reference, open_tensor
from harness.domain.format_matching import in_format, model_for
from harness.domain.job import Outcome, Purpose, job_for
from harness.domain.plan import Cell, Settings
from harness.domain.results import CellResult
from harness.engine import recording
from harness.errors import Unavailable
from harness.execution.base import Executor
from harness.frameworks import FRAMEWORKS
from harness.judge.rounding import RoundingProbe, shake
from harness.judge.tolerance import Context
from harness.judge.verdict import Verdict, context_for, judge_cell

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
    cell: Cell, case: Case, reference: Reference, executor: Executor, purpose: Purpose = "repeat"
) -> Checked:
    case, reference = as_cell_sees(cell, case, reference)
    worst = _check_set(cell, case, reference, executor, purpose)
    if not case.further_sets:
        return worst
    statuses, position = [worst.result.status], 0
    for further in zip(case.further_sets, reference.further_sets, strict=True):
        checked = _check_set(cell, *further, executor, purpose)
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


def _check_set(cell: Cell, case: Case, reference: Reference, executor: Executor, purpose: Purpose) -> Checked:
    outcome = executor.run(job_for(case, cell.device, cell.settings, purpose))
    verdict = judge_with_care(outcome, case, reference, executor, cell.settings)
    result = recording.record(
        cell,
        verdict,
        executor.host,
        package=executor.package,
        version=executor.version,
        environment=executor.info,
        reference=reference.description,
        precision=None if outcome.failure else context_for(case, outcome.observation.precision).precision,
        model_format=case.model.format.name,
        **recording.observed_fields(cell, outcome, executor.host),
    )
    return Checked(result, outcome, verdict, case, reference)


def judge_with_care(
    outcome: Outcome, case: Case, reference: Reference, executor: Executor, settings: Settings
) -> Verdict:
    verdict = judge_cell(outcome, case, reference, executor.framework)
    context = context_for(case, outcome.observation.precision)
    is_off = any(output.status != "pass" and output.max_abs_error for output in verdict.outputs)
    if not is_off or context.precision == "f32" or context.user is not None or verdict.status == "fallback":
        return verdict
    with suppress(Unavailable), tempfile.TemporaryDirectory(dir=outcome.folder) as folder:
        job = job_for(
            case, "cpu", executor.framework.reference_settings_for(case.model.format, settings), "once"
        )
        probed = executor.run(replace(job, second_inputs=_shaken_inputs(case, context, Path(folder))))
        if probed.failure is None:
            probe = RoundingProbe(probed.variants[0].outputs, probed.second_outputs or {})
            verdict = judge_cell(outcome, case, reference, executor.framework, probe)
        probed.discard()
    return verdict


def _shaken_inputs(case: Case, context: Context, folder: Path) -> dict[str, Path] | None:
    """The float inputs that hold data. Parameters, such as a Resize's scales, stay as they are."""
    files = dict(case.inputs)
    for position, name in enumerate(case.varied_inputs):
        if (tensor := open_tensor(case.inputs[name])).dtype.kind == "f":
            files[name] = folder / f"{position}.npy"
            np.save(files[name], shake(tensor, context))
    return files if files != case.inputs else None


def with_evidence(checked: Checked, log_name: str = "log.txt") -> tuple[CellResult, dict[str, str | Path]]:
    """The log; and both sides and the pictures of each output that did not pass, numbered as in `outputs`."""
    outcome, got, right = checked.outcome, checked.verdict.evidence, checked.reference.outputs
    files: dict[str, str | Path] = {log_name: outcome.log} if outcome.log else {}
    outputs = list(checked.result.outputs)
    for position, output in enumerate(outputs):
        if output.name not in got:
            continue
        files[f"output-{position}.npy"] = got[output.name]
        if output.name in right:
            from harness.pictures.choice import draw_output

            files[f"reference-{position}.npy"] = right[output.name]
            precisions = (outcome.observation.precision, checked.reference.precision)
            context = context_for(checked.case, *precisions, output=output.name)
            drawn = draw_output(
                output.name, got, right, checked.case, context, outcome.folder / str(position)
            )
            files |= {path.name: path for path in drawn}
            outputs[position] = output.model_copy(update={"pictures": [path.name for path in drawn]})
    return checked.result.model_copy(update={"outputs": outputs}), files
