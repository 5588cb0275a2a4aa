"""Deciding whether a mismatch is really the release's fault, or may be that of the model or the reference."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from harness.domain.case import Case
from harness.domain.plan import Cell
from harness.domain.reference import Reference
from harness.engine import recording
from harness.engine.check import Checked
from harness.engine.judging import OutcomeJudge
from harness.engine.voters import Voters
from harness.execution.base import Executor
from harness.judge.verdict import verdict_on
from harness.judge.vote import Vote, agree, listed

PLAINLY_WRONG = {"missing", "nan", "all-zeros", "constant", "ignores-input"}
"""An output with one of these symptoms is wrong even if only one other runtime says so."""


def without_ties(checked: Checked) -> Checked:
    """Leave an output `unjudged` if it differs from a reference that rests on one other runtime alone."""
    result, sources = checked.result, checked.subject.reference.sole_sources
    if result.status != "mismatch" or not sources:
        return checked
    outputs = [
        output.model_copy(
            update={
                "status": "unjudged",
                "symptoms": [],
                "detail": f"{output.detail}, but no third runtime can say which of the two is right",
            }
        )
        if output.status == "mismatch"
        and sources.get(output.name, result.framework) != result.framework
        and PLAINLY_WRONG.isdisjoint(output.symptoms)
        else output
        for output in result.outputs
    ]
    if outputs == result.outputs:
        return checked
    verdict = verdict_on(outputs, checked.verdict.evidence)
    sets = [verdict.status if each == "mismatch" else each for each in result.input_sets]
    result = result.model_copy(update={**recording.verdict_fields(verdict), "input_sets": sets})
    return replace(checked, result=result, verdict=verdict)


class ModelDoubts:
    """Finds the mismatches that every runtime shares, which point to the model or its expected values."""

    def __init__(self, voters: Voters, judge: OutcomeJudge) -> None:
        self._voters = voters
        self._judge = judge
        self._polls: dict[str, dict[tuple[object, ...], Poll]] = {}

    def release(self, case_name: str) -> None:
        """Forget the votes on a case whose cells are all done."""
        self._polls.pop(case_name, None)

    def with_doubt(self, checked: Checked, cell: Cell, executor: Executor) -> Checked:
        """Set the result's `doubt` if all the voters agree with the cell on every output that is wrong."""
        case, reference = checked.subject.case, checked.subject.reference
        wrong = [output.name for output in checked.result.outputs if output.status == "mismatch"]
        is_given = all(name in case.expected or case.is_another_format for name in wrong)
        if checked.result.status != "mismatch" or case.model.format.reference != "vote" or not is_given:
            return checked
        unaided = replace(case, expected={}, is_another_format=False, second_inputs=None)
        # A folder of test data always has a few mismatches, and must not wait for other releases to install.
        votes_to_come = self._voters.independent(unaided, may_install=not case.spec.is_found)
        polls = self._polls.setdefault(cell.case, {})
        poll = polls.setdefault((case.model.path, *case.inputs.values()), Poll(votes_to_come))

        def sides_with_cell(vote: Vote) -> bool:
            own = Reference(vote.voter, vote.outputs)
            verdict = self._judge.judge(checked.outcome, unaided, own, executor, cell.settings)
            return {output.status for output in verdict.outputs if output.name in wrong} == {"pass"}

        votes = poll.unanimous_against(reference, wrong, case, sides_with_cell)
        if len(votes) < 2:
            return checked
        right, culprit = "the expected values", "the model or the expected values are"
        if not set(wrong) <= case.expected.keys():
            right, culprit = "the case's other format", f"{case.model.path.name} is"
        doubt = (
            f"{culprit} the likely fault: {listed([vote.voter for vote in votes])} agree with each other "
            f"on {listed(wrong)}, and differ from {right}"
        )
        return replace(checked, result=checked.result.model_copy(update={"doubt": doubt}))


class Poll:
    """The votes on one input set. Each is taken once, and only when an answer depends on it."""

    def __init__(self, votes: Iterator[Vote]) -> None:
        self._votes = votes
        self._taken: list[Vote] = []
        self._guard = threading.Lock()

    def unanimous_against(
        self, reference: Reference, names: list[str], case: Case, sides_with_cell: Callable[[Vote], bool]
    ) -> list[Vote]:
        """Return the votes on these outputs if all agree with the cell against the reference, or else none.

        The evaluator is asked first. It bears the reference out for most real bugs, so nothing is installed.
        """
        against: list[Vote] = []
        with self._guard:
            for vote in chain(list(self._taken), self._take()):
                for name in vote.outputs.keys() & names:
                    if agree(name, reference.outputs, vote.outputs, case):
                        return []
                    if against and not agree(name, against[0].outputs, vote.outputs, case):
                        return []
                if vote.outputs.keys() >= set(names):
                    if not against and not sides_with_cell(vote):
                        return []
                    against.append(vote)
        return against

    def _take(self) -> Iterator[Vote]:
        for vote in self._votes:
            self._taken.append(vote)
            yield vote
