"""Choosing the reproducer: the smallest model whose script does as it should."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from harness.domain.investigation import ScriptCheck
from harness.domain.plan import Cell
from harness.domain.results import CellResult
from harness.investigate.bench import Bench, Subject
from harness.investigate.export import exported
from harness.investigate.failing_cell import WRONG_VALUES, FailingCell
from harness.investigate.reduction.reducer import CannotReduce, Part, Reducer
from harness.investigate.specimen import check_script, reproducer_spec
from harness.reproducer.contents import ReproducerSpec, Runnable
from harness.reproducer.folder import write_runnable
from harness.reproducer.privacy import Redactor

MOST_DRAFTS = 3


@dataclass(frozen=True)
class Draft:
    spec: ReproducerSpec
    runnable: Runnable
    checks: list[ScriptCheck]
    part: Part | None

    @property
    def works(self) -> bool:
        return all(check.exit_status == check.wanted for check in self.checks)


@dataclass
class Drafter:
    bench: Bench
    failing: FailingCell
    good: Sequence[Cell]
    cure: Cell | None
    on_cpu: Sequence[Cell]
    redactor: Redactor
    not_reduced: str = "no part of it failed reliably"

    def best(self, budget_s: float | None) -> Draft:
        """With no budget, nothing is reduced."""
        drafts = []
        for draft in self._drafts(budget_s):
            if draft.works:
                return draft
            drafts.append(draft)
        return drafts[0]

    @property
    def _controls(self) -> list[Cell]:
        """Where the whole model is right, as any part that shows the same bug must be."""
        return [*self.good, *([self.cure] if self.cure else [])] or list(self.on_cpu)

    def _drafts(self, budget_s: float | None) -> Iterator[Draft]:
        bench, subject, failing = self.bench, self.bench.subject, self.failing
        try:
            if budget_s is None:
                raise CannotReduce("it was skipped")
            bench.progress.begin("reducing", None)
            if subject.case.model.format.is_pytorch:
                subject, failing = exported(bench, failing)
            for part in islice(
                Reducer(bench, subject, failing, self._controls, budget_s).parts(), MOST_DRAFTS
            ):
                yield self._draft(part.subject, replace(failing, failure=part.failure), part)
        except CannotReduce as reason:
            self.not_reduced = str(reason)
        yield self._draft(_as_it_fails(bench.subject, self.failing.failure), self.failing, None)

    def _draft(self, subject: Subject, failing: FailingCell, part: Part | None) -> Draft:
        spec = reproducer_spec(self.bench, subject, failing, self._controls, self.cure)
        runnable = write_runnable(spec, self.bench.new_folder(), self.redactor)
        return Draft(spec, runnable, check_script(self.bench, spec, runnable, self.good), part)


def _as_it_fails(subject: Subject, failure: CellResult) -> Subject:
    """An output that ignores its input may be right for the first input, and wrong only for the second."""
    case, reference = subject.case, subject.reference
    wrong = [output for output in failure.outputs if output.status in WRONG_VALUES]
    if wrong and case.second_inputs and all(output.wrong_elements == 0 for output in wrong):
        second = replace(reference, outputs=reference.second_outputs, second_outputs={})
        return Subject(replace(case, inputs=case.second_inputs, second_inputs=None), second)
    return subject
