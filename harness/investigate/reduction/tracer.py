"""Computing the tensors inside a graph, with a runtime that has got the whole graph right.

Exposing a tensor can hide a fusion bug. That is harmless here, since the failing release is never traced.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from harness.domain.case import Case
from harness.domain.job import Job, Outcome, job_for
from harness.domain.model_formats import ONNX
from harness.domain.plan import Cell, EnvironmentSpec, Settings
from harness.domain.reference import Reference
from harness.engine.check import Subject
from harness.errors import Unavailable
from harness.frameworks import readers_of
from harness.frameworks.base import Framework
from harness.investigate.budget import Budget
from harness.investigate.investigation import Investigation
from harness.investigate.reduction.cutter import Cutter
from harness.judge.verdict import judge_cell


@dataclass(frozen=True)
class Runtime:
    """Something that can run an ONNX model: a release with its settings, or ONNX's evaluator."""

    name: str
    run: Callable[[Job], Outcome]
    settings: Settings
    device: str = "cpu"

    def once(self, case: Case) -> Outcome | None:
        """Run a case once. Return None if the runtime is unavailable."""
        with suppress(Unavailable):
            job = job_for(case, self.device, self.settings, "once")
            return self.run(replace(job, second_inputs=None, skip_dropped_inputs=True))
        return None


def trusted_runtime(
    investigation: Investigation, whole: Subject, controls: Sequence[Cell], must_agree: bool
) -> Runtime | None:
    """Return the first runtime that gets the whole model right or, with no reference, that runs it."""
    case, reference = whole.case, whole.reference
    for runtime in _runtimes(investigation, controls):
        if (outcome := runtime.once(case)) is None:
            continue
        first_only = Reference(reference.description, reference.outputs, precision=reference.precision)
        verdict = judge_cell(outcome, case, first_only, investigation.framework)
        outcome.discard()
        statuses = {output.status for output in verdict.outputs}
        is_right = (
            verdict.status in ("pass", "unjudged") and statuses and (not must_agree or "pass" in statuses)
        )
        if is_right and outcome.observation.keeps_dtypes:
            return runtime
    return None


def _runtimes(investigation: Investigation, controls: Sequence[Cell]) -> Iterator[Runtime]:
    def installed(spec: EnvironmentSpec, how: str, settings: Settings, device: str) -> Iterator[Runtime]:
        with suppress(Unavailable):
            executor = investigation.backend.executor(spec)
            name = f"{executor.framework.name} {executor.version} {how}".strip()
            yield Runtime(name, executor.run, settings, device)

    def newest(framework: Framework) -> Iterator[Runtime]:
        for spec in investigation.session.references.environments(framework):
            if found := list(installed(spec, framework.reference_label, framework.reference_settings, "cpu")):
                yield from found
                return

    # The evaluator is slow, so the first of the voters is tried before it.
    voters = (each for each in readers_of(ONNX) if each.votes)
    for framework in islice(voters, 1):
        yield from newest(framework)
    yield Runtime(f"ONNX's evaluator {version('onnx')}", investigation.backend.evaluator.run, {})
    for framework in voters:
        yield from newest(framework)
    for cell in controls:
        yield from installed(cell.environment, "", cell.settings, cell.device)


class Tracer:
    """Computes each tensor when it is first wanted, from the nearest ones that are known."""

    def __init__(
        self, investigation: Investigation, whole: Case, cutter: Cutter, runtime: Runtime, budget: Budget
    ) -> None:
        self.name = runtime.name
        self._investigation = investigation
        self._cutter = cutter
        self._runtime = runtime
        self._budget = budget
        self._store = investigation.session.new_folder()
        self.values: dict[str, Path] = dict(whole.inputs)
        self._not_tensors: set[str] = set()

    def can_carry(self, name: str) -> bool:
        """Return whether a tensor can be saved, as far as is known."""
        return name not in self._not_tensors and self._cutter.can_carry(name)

    def trace(self, names: Sequence[str]) -> bool:
        """Compute these tensors, and return whether `values` now has them all."""
        graph = self._cutter.graph
        if missing := [name for name in names if name in graph.producers and name not in self.values]:
            found = self.compute(graph.ancestors(missing, self.values), missing, self._store)
            self.values |= found or {}
        return all(name in self.values for name in missing)

    def compute(self, kept: Sequence[int], names: Sequence[str], folder: Path) -> dict[str, Path] | None:
        """Run these nodes, whose inputs must have been traced, and return the outputs that are tensors."""
        workspace = self._investigation.session.new_folder()
        try:
            case = self._cutter.cut(kept, self.values, dict.fromkeys(names), workspace, is_static=True)
            outcome = self._runtime.once(self._budget.limited(case, may_hang=False))
        finally:
            shutil.rmtree(workspace)
        if outcome is None:
            return None
        files = {} if outcome.failure else outcome.variants[0].outputs
        self._not_tensors |= {name for name, path in files.items() if path is None}
        found = {
            name: path.rename(folder / f"{outcome.folder.name}-{path.name}")
            for name, path in files.items()
            if path
        }
        outcome.discard()
        return found or None
