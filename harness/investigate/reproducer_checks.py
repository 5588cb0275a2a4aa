"""Choosing a reproducer's tolerances, and running its script to see that it works."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.domain.case import open_tensor
from harness.domain.investigation import ScriptCheck
from harness.domain.job import job_for
from harness.domain.plan import Cell
from harness.domain.status import Precision
from harness.engine.check import Checked, Subject
from harness.errors import Unavailable
from harness.investigate.failing_cell import WRONG_OUTPUTS, FailingCell
from harness.investigate.investigation import Investigation
from harness.judge.assessment import MOST_HUGE_ERROR
from harness.judge.error_profile import huge_limit
from harness.judge.tolerance import tolerance_for
from harness.judge.verdict import context_for
from harness.reproducer.contents import CHECK_OPTION, CHECKED_FAULT, SCRIPT, ReproducerSpec, Runnable

FLAKY_TRIES = 8
SCRIPT_SLACK_S = 120.0


@dataclass(frozen=True)
class _Sample:
    """The outputs of one process, and the names of those that were wrong."""

    precision: Precision
    files: dict[str, list[Path]]
    wrong: set[str]
    limits: dict[str, dict[str, float]]
    """The judge's limits for each output that it found wrong by the noise, or whose noise it measured."""


def reproducer_spec(
    investigation: Investigation,
    subject: Subject,
    failing: FailingCell,
    controls: Sequence[Cell],
    workaround: Cell | None,
) -> ReproducerSpec:
    """Run the failing cell and the controls once more, and describe a reproducer that tells them apart."""
    samples: list[_Sample] = []

    def keep(checked: Checked) -> None:
        folder, files = investigation.session.new_folder(), {}
        for name in subject.reference.outputs:
            paths = filter(None, (variant.outputs.get(name) for variant in checked.outcome.variants))
            files[name] = [path.rename(folder / path.name) for path in paths]
        wrong = {output.name for output in checked.result.outputs if output.status in WRONG_OUTPUTS}
        limits = {
            each.name: each.tolerance.limits
            for each in checked.result.outputs
            if each.tolerance
            and each.tolerance.limits
            and (each.name in wrong or "noise" in (each.metrics or {}))
        }
        samples.append(_Sample(checked.outcome.observation.precision, files, wrong, limits))

    for cell in controls:
        investigation.check(cell, subject, inspect=keep)
    of_controls = len(samples)
    for _ in range((FLAKY_TRIES if failing.is_flaky else 1) * (failing.failure.status in WRONG_OUTPUTS)):
        investigation.check(failing.cell, subject, inspect=keep)
        if any(each.wrong for each in samples[of_controls:]):
            break
    executor = investigation.backend.executor_for(failing.cell)
    limits = {name: found for name in subject.reference.outputs if (found := _limits(name, subject, samples))}
    return ReproducerSpec(
        cell=failing.cell,
        case=subject.case,
        expected=subject.reference.outputs,
        tolerances={
            name: (min(limits[name].get("huge_error", math.inf), MOST_HUGE_ERROR), limits[name]["worst"])
            if name in limits
            else _tolerance(name, subject, samples)
            for name in subject.reference.outputs
        },
        limits=limits,
        workaround=workaround.settings if workaround else None,
        environment=executor.info,
        package=executor.package,
        version=executor.version,
        is_flaky=failing.is_flaky,
        error=failing.failure.message if failing.failure.status in ("error", "unsupported") else None,
    )


def _limits(name: str, subject: Subject, samples: Sequence[_Sample]) -> dict[str, float]:
    """Return the limits by which the judge found an output wrong, or else the widest that it passed."""
    deciding = [each for each in samples if name in each.wrong] or samples
    found = [each.limits[name] for each in deciding if {"rms", "worst"} <= set(each.limits.get(name, ()))]
    if not found:
        return {}
    huge = huge_limit(open_tensor(subject.reference.outputs[name]))
    return {**max(found, key=lambda limits: limits["rms"]), "huge": huge}


def _tolerance(name: str, subject: Subject, samples: Sequence[_Sample]) -> tuple[float, float]:
    """Return an rtol and an atol with which a plain `allclose` agrees with the judge on every sample."""
    expected = open_tensor(subject.reference.outputs[name])
    if expected.dtype.kind not in "fc":
        return 0.0, 0.0
    precisions = (subject.reference.precision, *(sample.precision for sample in samples))
    usual = tolerance_for(expected, context_for(subject.case, *precisions, output=name))

    def excess(path: Path, rtol: float) -> float:
        actual = open_tensor(path)
        if actual.size != expected.size or actual.dtype.kind == "U":
            return math.inf
        with np.errstate(all="ignore"):
            wide = expected.astype(np.promote_types(expected.dtype, np.float32))
            errors = np.abs(actual.reshape(expected.shape) - wide) - rtol * np.abs(wide)
        return float(np.max(errors, where=np.isfinite(errors), initial=0.0))

    # A comparison by task may fail an output that is inside a wide band, which then shows only with no rtol.
    for rtol in (usual.rtol, 0.0):
        needed = [
            (name in each.wrong, max((excess(p, rtol) for p in each.files[name]), default=0.0))
            for each in samples
        ]
        right = max((each for is_wrong, each in needed if not is_wrong and each < math.inf), default=0.0)
        wrong = min((each for is_wrong, each in needed if is_wrong and each > 0), default=math.inf)
        atol = max(usual.atol * usual.stray_factor, usual.noise, 2 * right)
        if wrong < math.inf or not any(is_wrong for is_wrong, _ in needed):
            return rtol, atol if atol < wrong / 2 or right >= wrong else (right + wrong) / 2
    return usual.rtol, usual.atol * usual.stray_factor


def check_script(
    investigation: Investigation, spec: ReproducerSpec, runnable: Runnable, good: Sequence[Cell]
) -> list[ScriptCheck]:
    """Run repro.py in the failing release, in the good ones, and with the workaround."""
    runs = [(spec.cell, False, 1), *((cell, False, 0) for cell in good)]
    runs += [(spec.cell, True, 0)] if spec.workaround is not None else []
    case, checks = spec.case, []
    for cell, with_workaround, wanted in runs:
        job = replace(
            job_for(case, cell.device, {}, "once"),
            model=replace(case.model, path=runnable.folder / SCRIPT, weights=()),
            inputs={},
            second_inputs=None,
            files=tuple(path for path in runnable.files if path != runnable.folder / SCRIPT),
            timeout_s=spec.patience_s + SCRIPT_SLACK_S,
            program=(SCRIPT, *(["--workaround"] if with_workaround else [])),
        )
        version, status = cell.version or cell.requested, None
        investigation.progress.say(f"running {' '.join(job.program)} on {version}")
        try:
            executor = investigation.backend.executor_for(cell)
            outcome = executor.run(replace(job, program=(*job.program, CHECK_OPTION)))
            version, status = executor.version, outcome.exit_status
            if status == 1:
                cause = outcome.log.strip().rpartition("\n")[2]
                investigation.progress.warn(f"{SCRIPT} itself failed on {version}: {cause}")
            status = 1 if status == CHECKED_FAULT else None if status == 1 else status
            outcome.discard()
        except Unavailable as error:
            investigation.progress.warn(f"{SCRIPT} could not be run on {version}: {error.cause}")
        checks.append(
            ScriptCheck(version=version, with_workaround=with_workaround, wanted=wanted, exit_status=status)
        )
    return checks
