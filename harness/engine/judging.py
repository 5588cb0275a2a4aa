"""Judging an outcome, with whatever extra jobs it takes to tell rounding from a fault."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.domain.case import Case, open_tensor
from harness.domain.job import Outcome, job_for
from harness.domain.plan import EnvironmentSpec, Settings
from harness.domain.reference import Reference
from harness.errors import Unavailable
from harness.execution.base import Backend, Executor
from harness.frameworks.base import Framework
from harness.judge.rounding import RoundingProbe, shake
from harness.judge.tolerance import Context
from harness.judge.verdict import Verdict, context_for, judge_cell


class OutcomeJudge:
    """Judges the outcomes of one session."""

    def __init__(
        self, backend: Backend, environments: Callable[[Framework], Iterable[EnvironmentSpec]]
    ) -> None:
        """`environments` lists the environments in which a framework may be run for reference."""
        self._backend = backend
        self._environments = environments

    def release(self, case_name: str) -> None:
        """Forget what was measured for a case whose cells are all done."""

    def judge(
        self, outcome: Outcome, case: Case, reference: Reference, executor: Executor, settings: Settings
    ) -> Verdict:
        """Judge an outcome. Below f32, run one more job to see whether rounding explains a difference."""
        framework = executor.framework
        verdict = judge_cell(outcome, case, reference, framework)
        context = context_for(case, outcome.observation.precision)
        is_off = any(output.status != "pass" and output.max_abs_error for output in verdict.outputs)
        if (
            not is_off
            or context.precision == "f32"
            or context.user is not None
            or verdict.status == "fallback"
        ):
            return verdict
        with suppress(Unavailable), tempfile.TemporaryDirectory(dir=outcome.folder) as folder:
            job = job_for(case, "cpu", framework.reference_settings_for(case.model.format, settings), "once")
            probed = executor.run(replace(job, second_inputs=_perturbed_inputs(case, context, Path(folder))))
            if probed.failure is None:
                probe = RoundingProbe(probed.variants[0].outputs, probed.second_outputs or {})
                verdict = judge_cell(outcome, case, reference, framework, probe)
            probed.discard()
        return verdict


def _perturbed_inputs(case: Case, context: Context, folder: Path) -> dict[str, Path] | None:
    """Add rounding noise to the float inputs that hold data. Parameters such as Resize's scales stay."""
    files = dict(case.inputs)
    for position, name in enumerate(case.varied_inputs):
        if (tensor := open_tensor(case.inputs[name])).dtype.kind == "f":
            files[name] = folder / f"{position}.npy"
            np.save(files[name], shake(tensor, context))
    return files if files != case.inputs else None
