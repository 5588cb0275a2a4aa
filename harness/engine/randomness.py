"""Checking a model that has random operators, whose outputs can't be compared from run to run.

A cell runs three models. The user's own shows whether the release runs it at all. A copy with fixed noise is
judged like any other model. A sampler of the random operators is judged by its distribution.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness.cases.random_operators import find_random_operators
from harness.domain.case import Case, Model, open_tensor
from harness.domain.job import Purpose, job_for
from harness.domain.plan import Cell
from harness.domain.reference import Randomness, Reference
from harness.engine import recording
from harness.engine.check import Checked, Subject, run_and_judge
from harness.engine.judging import OutcomeJudge
from harness.errors import Unavailable
from harness.execution.base import Executor
from harness.files import hash_files
from harness.judge.distribution import distribution_fault
from harness.judge.verdict import Verdict, context_for, has_given_limit, judge_failure, verdict_on
from harness.judge.vote import listed


def subject_of(
    case: Case, reference_for: Callable[[Case], Reference], new_folder: Callable[[], Path]
) -> Subject:
    """Return the case with its reference. With random operators, the case is the copy with fixed noise."""
    found = find_random_operators(case)
    if found is None:
        return Subject(case, reference_for(case))
    # These need the whole onnx package, which is slow to import.
    from harness.cases.fixed_noise import with_fixed_noise
    from harness.cases.noise_sampler import write_sampler

    operators = listed(found.operators)
    # Expected values hold one draw, so they count only where the user says how far another may be from it.
    free = frozenset(
        name
        for name in found.outputs
        if not all(has_given_limit(name, case, context_for(case, at, output=name)) for at in ("f32", "bf16"))
    )
    # A model in another format would draw its own noise.
    fixed = None if case.other_models else with_fixed_noise(case.model, found, new_folder())
    if fixed is None:
        unjudged = found.outputs - (case.expected.keys() - free)
        why = f"because the noise of {operators} can't be fixed in this case"
        notes = [f"{listed(sorted(unjudged))} can't be judged, {why}"] if unjudged else []
        case = _with_model(case, case.model, free, *notes)
        return Subject(case, _only_expected(reference_for(case), case, found.outputs))
    note = (
        f"the model draws random numbers in {operators}, so its outputs are judged with fixed noise, "
        "and the noise by its distribution"
    )
    if unused := sorted(free & case.expected.keys()):
        note += (
            f"; the expected values of {listed(unused)} hold one draw, and are not used without a `tolerance`"
        )
    sampler, distributions = write_sampler(case, found.message, fixed[1], new_folder())
    randomness = Randomness(case.model, found.outputs, sampler, distributions)
    case = _with_model(case, fixed[0], free, note, fixed_noise=hash_files([fixed[0].path]))
    reference = reference_for(_with_model(case, case.model, found.outputs))
    return Subject(case, replace(reference, randomness=randomness))


def as_given(subject: Subject) -> Subject:
    """Return the subject with the user's own model, whose random outputs only expected values can judge."""
    if (randomness := subject.reference.randomness) is None:
        return subject
    case = _with_model(subject.case, randomness.model, frozenset(), fixed_noise="")
    reference = _only_expected(subject.reference, case, randomness.outputs)
    return Subject(case, replace(reference, randomness=None))


def run_and_judge_random(
    cell: Cell, subject: Subject, executor: Executor, judge: OutcomeJudge, purpose: Purpose
) -> Checked:
    """Run the three models, and return the verdict of the first one that shows a fault."""
    own = run_and_judge(cell, as_given(subject), executor, judge, purpose)
    if own.outcome.failure is not None or own.result.status not in ("pass", "unjudged"):
        return own
    own.outcome.discard()
    checked = run_and_judge(cell, subject, executor, judge, purpose)
    if checked.outcome.failure is not None and checked.result.status != "unavailable":
        message = f"it runs the model, but not the copy with fixed noise: {checked.result.message}"
        checked = _revised(
            replace(checked, result=own.result),
            Verdict("unjudged", message=message, outputs=own.result.outputs),
        )
    if checked.result.status not in ("pass", "unjudged"):
        return checked
    assert subject.reference.randomness is not None
    return _with_noise_judged(checked, subject.reference.randomness, cell, executor)


def _with_noise_judged(checked: Checked, randomness: Randomness, cell: Cell, executor: Executor) -> Checked:
    outcome = executor.run(job_for(randomness.sampler, cell.device, cell.settings, "once"))
    try:
        if outcome.failure is not None:
            failed = judge_failure(outcome.failure, executor.framework)
            if outcome.failure.is_internal:
                raise RuntimeError(failed.message)
            if failed.status == "unavailable":
                raise Unavailable(outcome.failure.message)
            message = f"it runs the model, but its random operators can't be run alone: {failed.message}"
            return _revised(checked, replace(checked.verdict, status="unjudged", message=message))
        faults = (
            f"is computed from {right.operator}, whose noise {fault}"
            for name, right in randomness.distributions.items()
            if (path := outcome.variants[0].outputs.get(name))
            and (fault := distribution_fault(open_tensor(path), right, outcome.observation.precision))
        )
        if (detail := next(faults, None)) is None:
            return checked
    finally:
        outcome.discard()
    wrong = {"status": "mismatch", "symptoms": ["values"], "detail": detail, "reason": None}
    outputs = [
        each.model_copy(update=wrong) if each.name in randomness.outputs else each
        for each in checked.result.outputs
    ]
    return _revised(checked, verdict_on(outputs, {}))


def _revised(checked: Checked, verdict: Verdict) -> Checked:
    sets = [verdict.status for _ in checked.result.input_sets]
    result = checked.result.model_copy(update={**recording.verdict_fields(verdict), "input_sets": sets})
    return replace(checked, result=result, verdict=verdict)


def _with_model(case: Case, model: Model, random_outputs: frozenset[str], *notes: str, **hashes: str) -> Case:
    """Return the case with `model` in every input set, and with no expected values for the random outputs."""
    return replace(
        case,
        model=model,
        hashes={**case.hashes, **hashes},
        expected={name: path for name, path in case.expected.items() if name not in random_outputs},
        further_sets=tuple(_with_model(each, model, random_outputs, **hashes) for each in case.further_sets),
        notes=(*case.notes, *notes),
    )


def _only_expected(reference: Reference, case: Case, names: frozenset[str]) -> Reference:
    """Return the reference with no values for the outputs `names`, other than the case's expected ones."""
    given = {name: path for name, path in case.expected.items() if name in names}
    rest = {name: path for name, path in reference.outputs.items() if name not in names}
    description = reference.description
    if given:
        others = f" for {listed(list(given))}; for the rest, {description}" if rest else ""
        description = f"the expected values given{others}"
    further = zip(reference.further_sets, case.further_sets, strict=True)
    return replace(
        reference,
        description=description,
        outputs={**rest, **given},
        second_outputs={name: path for name, path in reference.second_outputs.items() if name not in names},
        further_sets=tuple(_only_expected(*each, names) for each in further),
    )
