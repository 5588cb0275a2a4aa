"""The search for the fewest nodes that fail in the same way, and are right wherever the whole model is."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.cases.formats.onnx_lineage import is_quantiser
from harness.domain.job import Purpose
from harness.domain.plan import Cell, UserTolerance
from harness.domain.reference import Reference
from harness.domain.results import CellResult
from harness.engine.check import Subject
from harness.investigate.budget import Budget, OutOfTime
from harness.investigate.failing_cell import WRONG_OUTPUTS, FailingCell
from harness.investigate.investigation import Investigation
from harness.investigate.minimise import minimise
from harness.investigate.reduction.cutter import Cutter
from harness.investigate.reduction.tracer import Tracer, trusted_runtime

FLAKY_TRIES = 4
FINAL_CHECKS = 3
MOST_RECHECKED = 6
MOST_MASKED = 4


class CannotReduce(Exception):
    """The graph can't be cut down. The message says why."""


@dataclass(frozen=True)
class Part:
    """Some of the graph's nodes, as a case of their own that fails."""

    nodes: tuple[int, ...]
    operators: tuple[str, ...]
    subject: Subject
    failure: CellResult
    whole_count: int
    is_minimal: bool = False


class Reducer:
    """Cuts a failing graph down, or raises CannotReduce. `controls` are cells in which the whole is right."""

    def __init__(
        self,
        investigation: Investigation,
        whole: Subject,
        failing: FailingCell,
        controls: Sequence[Cell],
        budget_s: float,
    ) -> None:
        case = whole.case
        if not case.model.format.can_reduce:
            raise CannotReduce(f"only ONNX graphs can be cut, and this is a {case.model.path.suffix} model")
        runtime = trusted_runtime(
            investigation, whole, controls, must_agree=failing.failure.status in WRONG_OUTPUTS
        )
        if runtime is None:
            raise CannotReduce(
                "no runtime gets the whole model right, so none can give the tensors inside it"
            )
        self._investigation = investigation
        self._whole = whole
        self._failing = failing
        self._controls = controls
        self._cutter = Cutter(case)
        self._graph = self._cutter.graph
        self._budget = Budget(budget_s, expects_hangs=failing.failure.status == "timeout")
        self._tracer = Tracer(investigation, case, self._cutter, runtime, self._budget)
        self._is_static = not self._cutter.has_dynamic_axes
        self._tolerance: UserTolerance | None = None
        self._parts: list[Part] = []
        self._count = len(self._graph.nodes)

    def parts(self) -> Iterator[Part]:
        """Yield the failing parts, smallest first. Each is checked again, against a vote of its own."""
        self._search()
        for part in self._parts[: -MOST_RECHECKED - 1 : -1]:
            if (voted := self._voted(part)) and self._fails_again(voted):
                yield voted

    def _search(self) -> None:
        with suppress(OutOfTime):
            self._start()
            for is_spare in (self._is_constant_node, self._makes_constants):
                kept = self._parts[-1].nodes
                if 0 < len(rest := [node for node in kept if not is_spare(node)]) < len(kept):
                    self._attempt(rest)
            for _ in range(MOST_MASKED):
                start = len(self._parts)
                # Nodes go from the end, so that the first node to go wrong is the one that stays.
                minimise(self._parts[-1].nodes[::-1], self._attempt)
                fewer, self._parts[start:] = self._parts[start:], []
                if not fewer or not self._is_masked(fewer[-1], self._parts[-1]):
                    self._parts += fewer
                    self._parts[-1] = replace(self._parts[-1], is_minimal=True)
                    break
        if not self._parts:
            raise CannotReduce(f"the budget of {self._budget.seconds:g} s ended first; raise --budget")

    def _start(self) -> None:
        """Check that a copy of the whole graph fails, with static shapes if it still does."""
        everything = range(self._count)
        if not self._accept(everything):
            # The user's tolerance was set for the outputs, so tensors inside get it only if they must.
            self._tolerance = self._whole.case.spec.tolerance
            if self._tolerance is None or not self._accept(everything):
                raise CannotReduce("the failure did not recur in a copy of the whole graph")
        if not self._is_static:
            self._is_static = True
            self._is_static = self._accept(everything)
        self._follow_wrong_output()

    def _is_masked(self, part: Part, around: Part) -> bool:
        """Return whether the outputs are just as wrong without this part.

        Such a part has a real bug, but not the one that the user sees. The graph without it then becomes
        the newest part.
        """
        errors, count = _errors_at(around.failure, self._graph.outputs), len(self._parts)
        if not errors or self._failing.is_flaky or not self._accept(set(around.nodes) - set(part.nodes)):
            return False
        if _errors_at(self._parts[-1].failure, self._graph.outputs) != errors:
            del self._parts[count:]
        return len(self._parts) > count

    def _is_constant_node(self, node: int) -> bool:
        return self._graph.nodes[node].op_type == "Constant"

    def _makes_constants(self, node: int) -> bool:
        constants = self._graph.shape_constants if self._is_static else self._graph.constants
        return constants.issuperset(self._graph.nodes[node].output)

    def _attempt(self, nodes: Sequence[int]) -> tuple[int, ...] | None:
        if not self._accept(nodes):
            return None
        self._follow_wrong_output()
        return self._parts[-1].nodes

    def _follow_wrong_output(self) -> None:
        """Try keeping only the nodes that lead to one wrong output."""
        part = self._parts[-1]
        wrong = [output.name for output in part.failure.outputs if output.status in WRONG_OUTPUTS]
        cones = (self._graph.ancestors([name], self._graph.needs(part.nodes)) for name in wrong)
        if 0 < len(cone := min(cones, key=len, default=[])) < len(part.nodes):
            self._accept(cone)

    def _accept(self, nodes: Collection[int]) -> bool:
        """Cut these nodes out, and if they still fail, make them the newest part."""
        kept, folder = self._whole_tensors_only(nodes), self._investigation.session.new_folder()
        part = None
        if kept and self._tracer.trace(self._graph.needs(kept)):
            outputs = [name for name in self._graph.gives(kept) if self._tracer.can_carry(name)]
            if right := self._tracer.compute(kept, outputs, folder):
                case = self._cutter.cut(kept, self._tracer.values, right, folder, self._is_static)
                case = replace(case, spec=replace(case.spec, tolerance=self._tolerance))
                part = self._judge(kept, Subject(case, Reference(self._tracer.name, right)))
        if part is None:
            shutil.rmtree(folder)
            return False
        self._investigation.progress.say(f"{len(kept)} of {self._count} nodes still fail")
        self._parts.append(part)
        return True

    def _whole_tensors_only(self, nodes: Collection[int]) -> tuple[int, ...]:
        """Drop the nodes that would leave a sequence, or another value that can't be saved, on the cut."""
        graph, kept = self._graph, set(nodes)
        while True:
            lost = {n for n in graph.needs(kept) if n in graph.producers and not self._tracer.can_carry(n)}
            shown = filter(self._tracer.can_carry, graph.gives(kept))
            live = set(graph.ancestors(shown, set(graph.needs(kept))))
            fewer = {node for node in live if lost.isdisjoint(graph.reads[node])}
            if fewer == kept:
                return tuple(sorted(kept))
            kept = fewer

    def _judge(self, kept: tuple[int, ...], subject: Subject) -> Part | None:
        failure = self._failure(Subject(self._budget.limited(subject.case), subject.reference))
        if failure is None:
            return None
        for control in self._controls:
            limited = Subject(self._budget.limited(subject.case, may_hang=False), subject.reference)
            if self._investigation.check(control, limited, "once").status != "pass":
                return None
        return Part(
            kept, tuple(self._graph.nodes[node].op_type for node in kept), subject, failure, self._count
        )

    def _failure(self, subject: Subject) -> CellResult | None:
        failing = self._failing
        # A corrupted heap or a race may need many runs to show.
        purpose: Purpose = "repeat" if failing.is_flaky or failing.failure.status == "crash" else "once"
        for _ in range(FLAKY_TRIES if failing.is_flaky else 1):
            result = self._investigation.check(failing.cell, subject, purpose)
            if failing.fails_alike(result) and not self._is_one_quantum(result):
                return result
        return None

    def _is_one_quantum(self, result: CellResult) -> bool:
        """Return whether a quantiser is off by one step, as a healthy one may be when it is exposed."""
        return result.status in WRONG_OUTPUTS and all(
            output.name not in self._graph.outputs
            and is_quantiser(self._graph.nodes[self._graph.producers[output.name]])
            and output.max_abs_error == 1
            for output in result.outputs
            if output.status in WRONG_OUTPUTS
        )

    def _voted(self, part: Part) -> Part | None:
        """Judge the part by a vote. The tracer got the whole right, but may be wrong about a part."""
        case, traced = part.subject.case, part.subject.reference
        vote = self._investigation.session.references.reference(case)
        if vote.outputs.keys() != traced.outputs.keys():
            alone = f"{traced.description}, which gets the whole model right"
            return replace(part, subject=Subject(case, replace(traced, description=alone)))
        subject = Subject(case, vote)
        is_right_elsewhere = all(
            self._investigation.check(each, subject).status == "pass" for each in self._controls
        )
        return replace(part, subject=subject) if is_right_elsewhere else None

    def _fails_again(self, part: Part) -> bool:
        checks = 1 if self._failing.failure.status == "timeout" else FINAL_CHECKS
        failures = (self._failure(part.subject) is not None for _ in range(checks))
        return any(failures) if self._failing.is_flaky else all(failures)


def _errors_at(failure: CellResult, outputs: Collection[str]) -> list[tuple[str, int | None, str]]:
    wrong = [each for each in failure.outputs if each.name in outputs and each.status in WRONG_OUTPUTS]
    return [(each.name, each.wrong_elements, f"{each.max_abs_error or 0:.2g}") for each in wrong]
