"""The verdict on one cell."""

from __future__ import annotations

import filecmp
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.domain.case import Case, Reference, open_tensor
from harness.domain.outcome import Outcome, Outputs
from harness.domain.results import Failure, Observation, OutputResult
from harness.domain.status import Lack, Precision, Status
from harness.frameworks.description import Framework
from harness.judge.output import judge_output
from harness.judge.tolerance import Context, coarsest

FAILURE_STATUSES: dict[str, Status] = {
    "exception": "error",
    "signal": "crash",
    "timeout": "timeout",
    "unsupported": "unsupported",
    "unavailable": "unavailable",
}
# What the control model can't show, since only some models need it.
MACHINE_FAULTS = re.compile(
    r"Failed to construct locale|cannot open shared object file|No space left on device|Too many open files"
)


@dataclass(frozen=True)
class Verdict:
    status: Status
    stage: str | None = None
    message: str | None = None
    lack: Lack | None = None
    outputs: list[OutputResult] = field(default_factory=list)
    evidence: dict[str, Path] = field(default_factory=dict)
    """The files of the outputs that did not pass."""

    @property
    def symptoms(self) -> list[str]:
        return list(dict.fromkeys(symptom for output in self.outputs for symptom in output.symptoms))


def context_for(case: Case, ran_at: Precision) -> Context:
    precision = coarsest(ran_at, case.model.precision)
    return Context(precision, case.model.node_count, case.input_scale, case.spec.tolerance)


def judge_failure(failure: Failure, framework: Framework, inputs_in_doubt: bool = False) -> Verdict:
    if failure.kind == "exception" and MACHINE_FAULTS.search(failure.message):
        return Verdict("unavailable", failure.stage, failure.message)
    lack = failure.lack or (framework.lack_in(failure.message) if failure.kind == "exception" else None)
    if lack is not None:
        return Verdict("unsupported", failure.stage, failure.message, lack)
    if inputs_in_doubt and failure.kind in ("exception", "signal") and failure.stage == "infer":
        advice = "the reference refuses the generated inputs too; give `inputs` or `shapes`"
        return Verdict("unjudged", failure.stage, f"{advice}\n{failure.message}")
    return Verdict(FAILURE_STATUSES[failure.kind], failure.stage, failure.message)


def judge_cell(outcome: Outcome, case: Case, reference: Reference, framework: Framework) -> Verdict:
    if outcome.failure is not None:
        return judge_failure(outcome.failure, framework, reference.inputs_in_doubt)
    judged = [_judge_runs(spec.name, outcome, case, reference) for spec in case.model.outputs]
    outputs = [output for output, _ in judged]
    if outcome.observation.placement == "none":
        return Verdict("fallback", message="it ran on the CPU, not on the device asked for", outputs=outputs)
    evidence = {output.name: path for output, path in judged if path and output.status != "pass"}
    return verdict_on(outputs, evidence)


def verdict_on(outputs: list[OutputResult], evidence: dict[str, Path]) -> Verdict:
    for status in ("mismatch", "flaky", "unjudged"):
        if worst := [f"'{output.name}' {output.detail}" for output in outputs if output.status == status]:
            message = "; ".join(worst[:3]) + (f"; and {len(worst) - 3} more" if len(worst) > 3 else "")
            return Verdict(status, message=message, outputs=outputs, evidence=evidence)
    return Verdict("pass", outputs=outputs)


def _judge_runs(
    name: str, outcome: Outcome, case: Case, reference: Reference
) -> tuple[OutputResult, Path | None]:
    results = [
        (_judge_one(name, variant.outputs, reference.outputs.get(name), case, outcome.observation), variant)
        for variant in outcome.variants
    ]
    wrong = [(result, variant) for result, variant in results if result.status == "mismatch"]
    right_runs = sum(variant.runs for result, variant in results if result.status == "pass")
    doubtful = [(result, variant) for result, variant in results if result.status == "unjudged"]
    result, variant = (wrong or doubtful or results)[0]
    if wrong and right_runs:
        wrong_runs = sum(variant.runs for _, variant in wrong)
        detail = f"was right in {right_runs} runs and wrong in {wrong_runs}, where it {result.detail}"
        result = result.model_copy(update={"status": "flaky", "detail": detail})
    elif _ignores_input(result, outcome, case, reference):
        detail = " and ".join(filter(None, (result.detail, "is the same for another input")))
        symptoms = [symptom for symptom in result.symptoms if symptom != "values"] + ["ignores-input"]
        result = result.model_copy(update={"status": "mismatch", "symptoms": symptoms, "detail": detail})
    return result, variant.outputs.get(name)


def _judge_one(
    name: str, outputs: Outputs, expected: Path | None, case: Case, api: Observation
) -> OutputResult:
    if name not in outputs:
        return OutputResult(name=name, status="mismatch", symptoms=["missing"], detail="is missing")
    actual = outputs[name]
    if actual is None:
        return OutputResult(name=name, status="unjudged", detail="is not a tensor of a type that numpy has")
    if expected is None:
        return OutputResult(name=name, status="unjudged", detail="has no reference to trust")
    return judge_output(
        name, open_tensor(actual), open_tensor(expected), context_for(case, api.precision), api
    )


def _ignores_input(result: OutputResult, outcome: Outcome, case: Case, reference: Reference) -> bool:
    """Whether the output stayed bit for bit the same for a second input, when it should not have."""
    if (
        result.status == "unjudged"
        or outcome.second_outputs is None
        or {"shape", "dtype"} & set(result.symptoms)
    ):
        return False
    first, second = outcome.variants[0].outputs.get(result.name), outcome.second_outputs.get(result.name)
    if first is None or second is None or not filecmp.cmp(first, second, shallow=False):
        return False
    if result.name not in reference.second_outputs:
        return result.status == "mismatch"
    right_second = reference.second_outputs[result.name]
    right_first: Outputs = {result.name: reference.outputs[result.name]}
    should_change = _judge_one(result.name, right_first, right_second, case, outcome.observation)
    # An argmax can tip on a near tie, so that alone does not fail an output that was right.
    is_float = open_tensor(right_second).dtype.kind == "f"
    return should_change.status == "mismatch" and (is_float or result.status == "mismatch")
