"""Choosing the reproducer: the smallest model whose script fails and passes where it should."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from harness.domain.investigation import ScriptCheck
from harness.domain.plan import Cell
from harness.domain.results import CellResult
from harness.engine.check import Subject
from harness.investigate.export import exported
from harness.investigate.failing_cell import WRONG_OUTPUTS, FailingCell
from harness.investigate.investigation import Investigation
from harness.investigate.reduction.reducer import CannotReduce, Part, Reducer
from harness.investigate.reproducer_checks import check_script, reproducer_spec
from harness.reproducer.contents import ReproducerSpec, Runnable
from harness.reproducer.folder import write_runnable
from harness.reproducer.privacy import Redactor

MOST_CANDIDATES = 3


@dataclass(frozen=True)
class Reproducer:
    """A reproducer that has been written and tried. Its `part` is None if it holds the whole model."""

    spec: ReproducerSpec
    runnable: Runnable
    checks: list[ScriptCheck]
    part: Part | None

    @property
    def works(self) -> bool:
        """Whether its script gave the wanted exit status in every check."""
        return all(check.exit_status == check.wanted for check in self.checks)


@dataclass
class ReproducerChooser:
    """Builds reproducers from the smallest part of the graph upwards, until one works."""

    investigation: Investigation
    failing: FailingCell
    good: Sequence[Cell]
    workaround: Cell | None
    on_cpu: Sequence[Cell]
    redactor: Redactor
    not_reduced: str = "no part of it failed reliably"

    def best(self, budget_s: float | None) -> Reproducer:
        """Return the first that works, or else the smallest. With no budget, the graph is not reduced."""
        candidates = []
        for reproducer in self._candidates(budget_s):
            if reproducer.works:
                return reproducer
            candidates.append(reproducer)
        return candidates[0]

    @property
    def _controls(self) -> list[Cell]:
        """The cells in which the whole model is right. A part with the same bug must be right there too."""
        return [*self.good, *([self.workaround] if self.workaround else [])] or list(self.on_cpu)

    def _candidates(self, budget_s: float | None) -> Iterator[Reproducer]:
        investigation, subject, failing = self.investigation, self.investigation.subject, self.failing
        try:
            if budget_s is None:
                raise CannotReduce("it was skipped")
            investigation.progress.begin("reducing", None)
            if subject.case.model.format.is_pytorch:
                subject, failing = exported(investigation, failing)
            for part in islice(
                Reducer(investigation, subject, failing, self._controls, budget_s).parts(), MOST_CANDIDATES
            ):
                yield self._build(part.subject, replace(failing, failure=part.failure), part)
        except CannotReduce as reason:
            self.not_reduced = str(reason)
        yield self._build(_as_it_fails(investigation.subject, self.failing.failure), self.failing, None)

    def _build(self, subject: Subject, failing: FailingCell, part: Part | None) -> Reproducer:
        spec = reproducer_spec(self.investigation, subject, failing, self._controls, self.workaround)
        runnable = write_runnable(spec, self.investigation.session.new_folder(), self.redactor)
        return Reproducer(spec, runnable, check_script(self.investigation, spec, runnable, self.good), part)


def _as_it_fails(subject: Subject, failure: CellResult) -> Subject:
    """Switch to the second input if only that one is wrong, as with an output that ignores its input."""
    case, reference = subject.case, subject.reference
    wrong = [output for output in failure.outputs if output.status in WRONG_OUTPUTS]
    if wrong and case.second_inputs and all(output.wrong_elements == 0 for output in wrong):
        second = replace(reference, outputs=reference.second_outputs, second_outputs={})
        return Subject(replace(case, inputs=case.second_inputs, second_inputs=None), second)
    return subject
