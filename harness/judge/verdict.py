"""Gives one cell its verdict, from the outcome of its job and the reference."""

from __future__ import annotations

import filecmp
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.domain.case import Case, TensorSpec, open_tensor
from harness.domain.job import Outcome, Outputs
from harness.domain.plan import UserTolerance
from harness.domain.reference import Reference
from harness.domain.results import Failure, OutputResult
from harness.domain.sources import EVERY_OUTPUT
from harness.domain.status import Lack, Precision, Status, coarsest
from harness.domain.symptoms import specific_symptoms
from harness.frameworks.base import Framework
from harness.judge.comparing import compare_output
from harness.judge.near_ties import explain_ties
from harness.judge.rounding import RoundingProbe, with_probe
from harness.judge.structures import explain_structures
from harness.judge.tolerance import Context

FAILURE_STATUSES: dict[str, Status] = {
    "exception": "error",
    "signal": "crash",
    "timeout": "timeout",
    "unsupported": "unsupported",
    "unavailable": "unavailable",
}
NOT_A_TENSOR, NO_REFERENCE = (
    "is not a tensor of a type that numpy supports",
    "has no reference to trust",
)
# These errors are the machine's fault. The smoke test can miss them, since only some models provoke them.
MACHINE_FAULTS = re.compile(
    r"Failed to construct locale|cannot open shared object file|No space left on device|Too many open files"
)


@dataclass(frozen=True)
class Verdict:
    """A cell's status, with the reason for it and the result of each output."""

    status: Status
    stage: str | None = None
    message: str | None = None
    lack: Lack | None = None
    outputs: list[OutputResult] = field(default_factory=list)
    evidence: dict[str, Path] = field(default_factory=dict)
    """The files of the outputs that did not pass."""
    signal: str | None = None

    @property
    def symptoms(self) -> list[str]:
        return list(dict.fromkeys(symptom for output in self.outputs for symptom in output.symptoms))


def context_for(case: Case, *precisions: Precision, output: str | None = None) -> Context:
    """Return what the tolerance of `output` depends on. With no `output`, use the coarsest of them all."""
    own = [spec.precision for spec in case.model.outputs if output in (None, spec.name)]
    # The reference may come from the unrounded weights. Rounding them adds about as much error as TF32 does.
    if case.model.has_rounded_weights and (output in case.expected or case.is_another_format):
        own.append("tf32")
    user = case.spec.tolerance
    is_bfloat16 = any(spec.is_bfloat16 for spec in case.model.outputs if spec.name == output)
    if user is not None and user.below_f32 is not None and (is_bfloat16 or coarsest(*precisions) != "f32"):
        user = None if user.below_f32 == UserTolerance() else user.below_f32
    return Context(coarsest(*precisions, *own), case.model.node_count, case.input_scale, user)


def judge_failure(failure: Failure, framework: Framework, inputs_in_doubt: bool = False) -> Verdict:
    """Return the verdict on a job that gave no outputs. Only a fault of the release counts as a failure."""
    if failure.kind == "exception" and MACHINE_FAULTS.search(failure.message):
        return Verdict("unavailable", failure.stage, failure.message)
    lack = failure.lack or (framework.lack_in(failure.message) if failure.kind == "exception" else None)
    if lack is not None:
        return Verdict("unsupported", failure.stage, failure.message, lack)
    if inputs_in_doubt and failure.kind in ("exception", "signal") and failure.stage == "infer":
        advice = "the reference refuses the generated inputs too; give `inputs` or `shapes`"
        return Verdict("unjudged", failure.stage, f"{advice}\n{failure.message}")
    return Verdict(FAILURE_STATUSES[failure.kind], failure.stage, failure.message, signal=failure.signal)


def judge_cell(
    outcome: Outcome,
    case: Case,
    reference: Reference,
    framework: Framework,
    probe: RoundingProbe | None = None,
) -> Verdict:
    """Return the verdict on a cell. A `probe` helps to tell rounding from a fault below f32."""
    if outcome.failure is not None:
        if reference.code_in_doubt and outcome.failure.kind == "exception":
            advice = "the module fails in every PyTorch tried, so check it and its inputs"
            return Verdict("unjudged", outcome.failure.stage, f"{advice}: {outcome.failure.message}")
        return judge_failure(outcome.failure, framework, reference.inputs_in_doubt)
    if message := _unknown_name(case, outcome):
        return Verdict("unjudged", message=message)
    # A model that is Python code declares no outputs, so they are known only after it has run.
    names = reference.outputs or outcome.variants[0].outputs
    specs = case.model.outputs or [TensorSpec(name, None, None) for name in names]
    judged = [_OutputJudge(spec, outcome, case, reference, probe).judge() for spec in specs]
    outputs = explain_structures([output for output, _ in judged], specs, outcome, reference.outputs)
    if outcome.observation.placement == "none":
        return Verdict("fallback", message="it ran on the CPU, not on the device asked for", outputs=outputs)
    evidence = {output.name: path for output, path in judged if path and output.status != "pass"}
    if any(output.status == "mismatch" for output in outputs):
        files = {output.name: path for output, path in judged if path and output.name in reference.outputs}
        got, right = (
            {name: open_tensor(side[name]) for name in files} for side in (files, reference.outputs)
        )
        outputs = explain_ties(outputs, got, right, context_for(case, outcome.observation.precision))
        if len({outcome.observation.weights, reference.weights} - {None}) > 1:
            message = "the factory gave other weights here than for the reference; load them from a file"
            return Verdict("unjudged", message=message, outputs=outputs, evidence=evidence)
    return verdict_on(outputs, evidence)


def _unknown_name(case: Case, outcome: Outcome) -> str | None:
    """Return a message if the matrix names an output that the user's code did not return."""
    returned = outcome.variants[0].outputs
    compared = (name for lead, each in case.spec.compare.items() for name in (lead, *each.partners))
    unknown = [name for name in (*case.expected, *compared) if name not in (*returned, EVERY_OUTPUT)]
    if case.model.outputs or not unknown:
        return None
    return f"the matrix names the output '{unknown[0]}', and the code returns {', '.join(returned)}"


def verdict_on(outputs: list[OutputResult], evidence: dict[str, Path]) -> Verdict:
    """Combine the outputs' results into one verdict, which has the status of the worst of them."""
    for status in ("mismatch", "flaky", "unjudged"):
        if worst := [output for output in outputs if output.status == status]:
            explained = [output for output in worst if output.goes_with is None] or worst
            details = [f"'{output.name}' {output.detail}" for output in explained]
            message = "; ".join(details[:3]) + (f"; and {len(details) - 3} more" if details[3:] else "")
            return Verdict(status, message=message, outputs=outputs, evidence=evidence)
    return Verdict("pass", outputs=outputs)


@dataclass(frozen=True)
class _OutputJudge:
    """Judges one output over all the runs of a cell."""

    spec: TensorSpec
    outcome: Outcome
    case: Case
    reference: Reference
    probe: RoundingProbe | None

    def judge(self) -> tuple[OutputResult, Path | None]:
        """Return the output's result, and the file of the run that the result describes."""
        results = [(self._judge_run(variant.outputs), variant) for variant in self.outcome.variants]
        wrong = [(result, variant) for result, variant in results if result.status == "mismatch"]
        right_runs = sum(variant.runs for result, variant in results if result.status == "pass")
        doubtful = [(result, variant) for result, variant in results if result.status == "unjudged"]
        result, variant = (wrong or doubtful or results)[0]
        if wrong and right_runs:
            wrong_runs = sum(variant.runs for _, variant in wrong)
            detail = f"was right in {right_runs} runs and wrong in {wrong_runs}, where it {result.detail}"
            result = result.model_copy(update={"status": "flaky", "detail": detail, "goes_with": None})
        elif self._ignores_input(result):
            detail = " and ".join(filter(None, (result.detail, "is the same for another input")))
            symptoms = [*specific_symptoms(result.symptoms), "ignores-input"]
            result = result.model_copy(
                update={"status": "mismatch", "symptoms": symptoms, "detail": detail, "goes_with": None}
            )
        return result, variant.outputs.get(self.spec.name)

    def _judge_run(self, outputs: Outputs) -> OutputResult:
        name = self.spec.name
        if name not in outputs:
            return OutputResult(name=name, status="mismatch", symptoms=["missing"], detail="is missing")
        actual, expected = outputs[name], self.reference.outputs.get(name)
        if actual is None:
            return OutputResult(name=name, status="unjudged", detail=NOT_A_TENSOR, reason="not-a-tensor")
        if expected is None:
            return OutputResult(name=name, status="unjudged", detail=NO_REFERENCE, reason="no-reference")
        ran_at = self.outcome.observation.precision
        result = self._compare(outputs, self.reference.outputs, ran_at)
        precision = context_for(self.case, ran_at, output=name).precision
        plain, shaken = (
            (self.probe.plain.get(name), self.probe.shaken.get(name)) if self.probe else (None, None)
        )
        if result.status == "pass" or precision == "f32" or not plain or result.max_abs_error is None:
            return result
        if self._compare({name: plain}, self.reference.outputs, "f32").status != "pass":
            return result
        return with_probe(result, actual, plain, shaken, precision)

    def _compare(self, actual: Outputs, expected: Outputs, ran_at: Precision) -> OutputResult:
        name, api = self.spec.name, self.outcome.observation
        context = context_for(self.case, ran_at, self.reference.precision, output=name)
        # Code has no signature, so its expected values could not be cast to the right type.
        if name in self.case.expected and not self.case.model.outputs:
            api = api.model_copy(update={"keeps_dtypes": False})
        return compare_output(name, actual, expected, self.case.spec.compare, context, api)

    def _ignores_input(self, result: OutputResult) -> bool:
        """Return whether the output stayed bit for bit the same for a second input, when it should not."""
        name, outcome = self.spec.name, self.outcome
        first, second = outcome.variants[0].outputs.get(name), (outcome.second_outputs or {}).get(name)
        if result.status == "unjudged" or {"shape", "dtype"} & set(result.symptoms):
            return False
        if first is None or second is None or not filecmp.cmp(first, second, shallow=False):
            return False
        if (right_second := self.reference.second_outputs.get(name)) is None:
            was_varied = self.spec.sources is None or not self.spec.sources.isdisjoint(
                self.case.varied_inputs
            )
            return result.status == "mismatch" and was_varied
        context = context_for(self.case, outcome.observation.precision, self.reference.precision, output=name)
        change = compare_output(name, self.reference.outputs, self.reference.second_outputs, {}, context)
        # An argmax can change on a near tie, so an unchanged integer output fails only if it is also wrong.
        is_float = open_tensor(right_second).dtype.kind == "f"
        return change.status == "mismatch" and (is_float or result.status == "mismatch")
