"""Gives one cell its verdict, from the outcome of its job and the reference."""

from __future__ import annotations

import filecmp
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.domain.case import Case, Tensor, TensorSpec, open_tensor
from harness.domain.job import Outcome, Outputs
from harness.domain.plan import UserTolerance
from harness.domain.probes import Probes
from harness.domain.reference import Reference
from harness.domain.results import Failure, OutputResult
from harness.domain.sources import EVERY_OUTPUT, comparison_for
from harness.domain.status import Lack, Precision, Status, coarsest
from harness.domain.symptoms import specific_symptoms
from harness.frameworks.base import Framework
from harness.judge.comparing import compare_output
from harness.judge.near_ties import explain_ties
from harness.judge.padding import attention_masks, describe_padding, kept_positions
from harness.judge.quantised import is_small_and_unbiased, looks_requantised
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
ASSUMES_QUANTISATION = "passes only if the expected values come from the model before it was quantised"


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

    @property
    def warnings(self) -> list[str]:
        """The details of the outputs that pass only by an assumption about the expected values."""
        assumed = (each for each in self.outputs if (each.detail or "").startswith(ASSUMES_QUANTISATION))
        return [f"'{each.name}' {each.detail}" for each in assumed]


@dataclass(frozen=True)
class NoiseSource:
    """Measurements, each of which is made only if a verdict needs it. Any may give None."""

    rounding: Callable[[], Probes | None] = lambda: None
    """How far apart healthy runs lie."""
    quantisation: Callable[[], Probes | None] = lambda: None
    """How far the model lies from what it was before it was quantised."""
    tipping: Callable[[], Probes | None] = lambda: None
    """How far values that lie on a quantiser's boundary can move the outputs of a model that runs at f32."""


UNMEASURED = NoiseSource()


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


def has_given_limit(name: str, case: Case, context: Context) -> bool:
    """Return whether the user set a limit for the output `name`, which is then applied as written."""
    each = comparison_for(name, case.spec.compare)[1]
    limits = (each.rtol, each.atol, each.min, each.iou, each.score_tolerance, each.distance)
    uses_tolerance = each.method in ("elementwise", "top-k") and context.has_user_tolerance
    return uses_tolerance or any(limit is not None for limit in limits)


def judge_failure(failure: Failure, framework: Framework, inputs_in_doubt: bool = False) -> Verdict:
    """Return the verdict on a job that gave no outputs. Only a fault of the release counts as a failure."""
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
    noise: NoiseSource = UNMEASURED,
) -> Verdict:
    """Return the verdict on a cell. `noise` helps to tell rounding from a fault below f32."""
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
    judged = [_OutputJudge(spec, outcome, case, reference, noise).judge() for spec in specs]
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


def _is_off_in_values(result: OutputResult) -> bool:
    return result.status != "pass" and set(result.symptoms) <= {"values", "region"}


def _moves(name: str, probes: Probes) -> bool:
    """Return whether any of the dithered runs changed this output."""
    plain, dithered = probes.plain.get(name), filter(None, (run.get(name) for run in probes.dithered))
    return plain is not None and any(not filecmp.cmp(plain, each, shallow=False) for each in dithered)


def _without_noise(result: OutputResult) -> dict[str, float | None]:
    return {key: value for key, value in (result.metrics or {}).items() if key != "noise"}


@dataclass(frozen=True)
class _OutputJudge:
    """Judges one output over all the runs of a cell."""

    spec: TensorSpec
    outcome: Outcome
    case: Case
    reference: Reference
    noise: NoiseSource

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
        result = self._allowing_tips(outputs, self.reference.outputs)
        is_foreign = name in self.case.expected or self.case.is_another_format
        if _is_off_in_values(result) and is_foreign and result.metrics and not self._has_given_limit():
            return self._allowing_quantisation(result, outputs, expected)
        return result

    def _allowing_tips(self, actual: Outputs, expected: Outputs) -> OutputResult:
        """Compare the output, and if it is off at f32, see whether a quantiser's near ties explain that."""
        name, result = self.spec.name, self._compare(actual, expected, self.noise.rounding)
        if not _is_off_in_values(result) or self._context().precision != "f32" or self._has_given_limit():
            return result
        if (probes := self.noise.tipping()) is None or not _moves(name, probes):
            return result
        coarse = replace(self, reference=replace(self.reference, precision="int8"))
        tipped = coarse._compare(actual, expected, lambda: probes)
        return result if tipped.status == "mismatch" else tipped

    def _compare(
        self, actual: Outputs, expected: Outputs, probes: Callable[[], Probes | None]
    ) -> OutputResult:
        """Compare the output, and if it is off, look again without the positions that are only padding."""
        name, api, compare = self.spec.name, self.outcome.observation, self.case.spec.compare
        context = replace(self._context(), probes=probes)
        # Code has no signature, so its expected values could not be cast to the right type.
        if name in self.case.expected and not self.case.model.outputs:
            api = api.model_copy(update={"keeps_dtypes": False})
        result = compare_output(name, actual, expected, compare, context, api)
        comparison = comparison_for(name, compare)[1]
        if not _is_off_in_values(result) or comparison.partners or comparison.axis in (0, 1):
            return result
        if (kept := kept_positions(attention_masks(self.case), tuple(result.shape or ()))) is None:
            return result

        def view(tensor: Tensor) -> Tensor:
            return tensor[kept][None] if tensor.shape[:2] == kept.shape else tensor

        context = replace(context, probes=lambda: (found := probes()) and replace(found, view=view))
        rest = compare_output(name, actual, expected, compare, context, api, view)
        where = f"the positions that the attention mask leaves out, {describe_padding(kept)}"
        if rest.status == "mismatch" or rest.status == result.status:
            return result
        if context.precision == "f32" or self._has_given_limit():
            only = f"{result.detail}, but only in {where}" if rest.status == "pass" else result.detail
            return result.model_copy(update={"detail": only})
        detail = f"differs only in {where}" if rest.status == "pass" else rest.detail
        return rest.model_copy(update={"detail": detail, "shape": result.shape, "metrics": result.metrics})

    def _allowing_quantisation(self, result: OutputResult, outputs: Outputs, expected: Path) -> OutputResult:
        """Revise a result if the expected values are those of the model before it was quantised.

        A trusted run must then be within the quantisation's error of them, and the cell must agree with it.
        """
        name, probes = self.spec.name, self.noise.quantisation()
        if probes is None or not looks_requantised(name, open_tensor(expected), probes):
            return result
        coarse = replace(self, reference=replace(self.reference, precision="int8"))
        trusted = coarse._compare(probes.plain, self.reference.outputs, lambda: probes)
        own = self._allowing_tips(outputs, probes.plain)
        if trusted.status == "mismatch" or (own.status, result.status) == ("mismatch", "mismatch"):
            return result
        status, error = "unjudged", (result.metrics or {}).get("relative_error") or 0
        if own.status == trusted.status == "pass":
            figures = f"agrees with a trusted run, and has a relative error of {error:.2g}"
            is_chosen = result.comparison != "elementwise"
            if is_chosen or is_small_and_unbiased(name, open_tensor(expected), probes):
                status, detail = "pass", f"{ASSUMES_QUANTISATION}: it {figures}"
            else:
                cost = (trusted.metrics or {}).get("noise")
                detail = (
                    f"{figures} against the expected values. Either the model is wrong, or they come from "
                    f"before its quantisation{f', which costs about {cost:.2g}' if cost else ''}; "
                    "choose a `compare` method, or set a `tolerance`"
                )
        elif own.status == "pass":
            detail = f"agrees with a trusted run of this quantised model, which {trusted.detail}"
        else:
            detail = f"{own.detail}, beside a trusted run of this quantised model"
        cleared: dict[str, object] = {"symptoms": [], "region": None, "wrong_elements": own.wrong_elements}
        measured = {
            "metrics": {**(trusted.metrics or {}), **_without_noise(result)},
            "tolerance": trusted.tolerance,
        }
        return result.model_copy(update={"status": status, "detail": detail, **cleared, **measured})

    def _context(self) -> Context:
        ran_at = (self.outcome.observation.precision, self.reference.precision)
        return context_for(self.case, *ran_at, output=self.spec.name)

    def _has_given_limit(self) -> bool:
        return has_given_limit(self.spec.name, self.case, self._context())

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
        context = self._context()
        change = compare_output(name, self.reference.outputs, self.reference.second_outputs, {}, context)
        # An argmax can change on a near tie, so an unchanged integer output fails only if it is also wrong.
        is_float = open_tensor(right_second).dtype.kind == "f"
        return change.status == "mismatch" and (is_float or result.status == "mismatch")
