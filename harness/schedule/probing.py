"""Judging an outcome, with one more run where rounding might be all that is wrong."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.domain.case import Case, Reference, open_tensor
from harness.domain.outcome import Outcome, job_for
from harness.domain.plan import Settings
from harness.errors import Unavailable
from harness.judge.rounding import RoundingProbe, shake
from harness.judge.tolerance import Context
from harness.judge.verdict import Verdict, context_for, judge_cell
from harness.schedule.station import Station


def judge_with_care(
    outcome: Outcome, case: Case, reference: Reference, station: Station, settings: Settings
) -> Verdict:
    verdict = judge_cell(outcome, case, reference, station.framework)
    context = context_for(case, outcome.observation.precision)
    is_off = any(output.status != "pass" and output.max_abs_error for output in verdict.outputs)
    if not is_off or context.precision == "f32" or context.user is not None or verdict.status == "fallback":
        return verdict
    with suppress(Unavailable), tempfile.TemporaryDirectory(dir=outcome.folder) as folder:
        job = job_for(case, "cpu", station.framework.plainest_for(case.model.format, settings), "once")
        probed = station.run(replace(job, second_inputs=_shaken_inputs(case, context, Path(folder))))
        if probed.failure is None:
            probe = RoundingProbe(probed.variants[0].outputs, probed.second_outputs or {})
            verdict = judge_cell(outcome, case, reference, station.framework, probe)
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
