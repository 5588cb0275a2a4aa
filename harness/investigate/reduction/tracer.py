"""The real tensors inside a graph, from a runtime that has got the whole graph right.

Exposing a tensor can hide a fusion bug. That is harmless here, since the failing release is never traced.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from harness.domain.case import Case, Reference
from harness.domain.job import Job, Outcome, job_for
from harness.domain.plan import Cell, EnvironmentSpec, Settings
from harness.engine.reference import PLAINLY
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.investigate.bench import Bench, Subject
from harness.investigate.budget import Budget
from harness.investigate.reduction.cutter import Cutter
from harness.judge.verdict import judge_cell


@dataclass(frozen=True)
class Runtime:
    name: str
    run: Callable[[Job], Outcome]
    settings: Settings
    device: str = "cpu"

    def once(self, case: Case) -> Outcome | None:
        with suppress(Unavailable):
            job = job_for(case, self.device, self.settings, "once")
            return self.run(replace(job, second_inputs=None, skip_dropped_inputs=True))
        return None


def trusted_runtime(
    bench: Bench, whole: Subject, controls: Sequence[Cell], must_agree: bool
) -> Runtime | None:
    """The first that gets the whole model right; or, where nobody knows what is right, runs it."""
    case, reference = whole.case, whole.reference
    for runtime in _runtimes(bench, controls):
        if (outcome := runtime.once(case)) is None:
            continue
        first_only = Reference(reference.description, reference.outputs, precision=reference.precision)
        verdict = judge_cell(outcome, case, first_only, bench.framework)
        outcome.discard()
        statuses = {output.status for output in verdict.outputs}
        is_right = (
            verdict.status in ("pass", "unjudged") and statuses and (not must_agree or "pass" in statuses)
        )
        if is_right and outcome.observation.keeps_dtypes:
            return runtime
    return None


def _runtimes(bench: Bench, controls: Sequence[Cell]) -> Iterator[Runtime]:
    def installed(spec: EnvironmentSpec, how: str, settings: Settings, device: str) -> Iterator[Runtime]:
        with suppress(Unavailable):
            executor = bench.backend.executor(spec)
            name = f"{executor.framework.name} {executor.version} {how}".strip()
            yield Runtime(name, executor.run, settings, device)

    def newest(name: str) -> Iterator[Runtime]:
        for spec in bench.references.environments(FRAMEWORKS[name]):
            if found := list(installed(spec, PLAINLY[name], FRAMEWORKS[name].reference_settings, "cpu")):
                yield from found
                return

    yield from newest("onnxruntime")
    yield Runtime(f"ONNX's evaluator {version('onnx')}", bench.backend.evaluator.run, {})
    yield from newest("openvino")
    for cell in controls:
        yield from installed(cell.environment, "", cell.settings, cell.device)


class Tracer:
    """A tensor is computed when it is first wanted, from the nearest that are known."""

    def __init__(self, bench: Bench, whole: Case, cutter: Cutter, runtime: Runtime, budget: Budget) -> None:
        self.name = runtime.name
        self._bench = bench
        self._cutter = cutter
        self._runtime = runtime
        self._budget = budget
        self._store = bench.new_folder()
        self.values: dict[str, Path] = dict(whole.inputs)
        self._not_tensors: set[str] = set()

    def can_carry(self, name: str) -> bool:
        return name not in self._not_tensors and self._cutter.can_carry(name)

    def trace(self, names: Sequence[str]) -> bool:
        """Whether `values` now has them all."""
        graph = self._cutter.graph
        if missing := [name for name in names if name in graph.producers and name not in self.values]:
            found = self.compute(graph.ancestors(missing, self.values), missing, self._store)
            self.values |= found or {}
        return all(name in self.values for name in missing)

    def compute(self, kept: Sequence[int], names: Sequence[str], folder: Path) -> dict[str, Path] | None:
        """These nodes' outputs, less any that is no tensor. Their inputs must have been traced."""
        workspace = self._bench.new_folder()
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
