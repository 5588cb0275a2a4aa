"""Running the runtimes whose outputs make up a reference: ONNX's evaluator, and the frameworks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from harness import versions
from harness.domain.case import Case
from harness.domain.job import Purpose, job_for
from harness.domain.model_formats import ModelFormat
from harness.domain.packages import ReleaseSource
from harness.domain.plan import EnvironmentSpec, Plan, VirtualEnvSpec
from harness.engine.evaluator import evaluator_vote
from harness.errors import Unavailable
from harness.execution.base import Backend
from harness.frameworks import readers_of
from harness.frameworks.base import Framework
from harness.judge.vote import Vote, absent, vote_from
from harness.matrix.resolve import choose


def voting_frameworks(model_format: ModelFormat) -> list[Framework]:
    """Return the frameworks that vote on a format, in the order that they are asked, or its sole reader."""
    if model_format.reference == "vote":
        return [each for each in readers_of(model_format) if each.votes]
    return [next(readers_of(model_format))]


class Voters:
    """Runs cases on the CPU with the safest settings, in the releases that a plan can have."""

    def __init__(self, plan: Plan, backend: Backend, releases: ReleaseSource) -> None:
        self._plan = plan
        self._backend = backend
        self._releases = releases

    def environments(self, framework: Framework, minors: int = 1) -> Iterator[EnvironmentSpec]:
        """Yield the newest release of each of the last `minors` minor versions, and then the matrix's own."""
        indexes, cpu = self._plan.indexes, framework.device("cpu")
        with suppress(Unavailable):
            listed = self._releases.releases(framework.packages[0], indexes)
            usable = choose(listed, versions.LATEST if minors == 1 else versions.ALL, framework.oldest, False)
            newest = {tuple(release.version.split(".")[:2]): release for release in usable}
            for release in list(newest.values())[::-1][:minors]:
                companions = framework.companions(release, cpu)
                yield VirtualEnvSpec(framework.name, release, indexes, None, companions)
        yield from self._own_environments(framework)

    def _own_environments(self, framework: Framework) -> Iterator[EnvironmentSpec]:
        cells = [
            cell
            for cell in self._plan.cells
            if cell.framework == framework.name and not self._backend.device_absence(cell)
        ]
        cells.sort(key=lambda cell: versions.sort_key(cell.version), reverse=True)
        yield from dict.fromkeys(cell.environment for cell in cells)

    def independent(self, case: Case, may_install: bool = True) -> Iterator[Vote]:
        """Yield the vote of ONNX's evaluator, and then that of each voting framework, as they are needed.

        Without `may_install`, only the matrix's own releases are asked.
        """
        yield evaluator_vote(case, self._backend)
        for framework in voting_frameworks(case.model.format):
            specs = self.environments(framework) if may_install else self._own_environments(framework)
            yield next(self.each(framework, specs, case))

    def newest(self, framework: Framework, case: Case, purpose: Purpose = "repeat") -> Vote:
        """Return the vote of the framework's newest release that can be installed."""
        return next(self.each(framework, self.environments(framework), case, purpose))

    def each(
        self, framework: Framework, specs: Iterable[EnvironmentSpec], case: Case, purpose: Purpose = "repeat"
    ) -> Iterator[Vote]:
        """Yield a vote from each of the environments that works, or else one abstention."""
        job = replace(job_for(case, "cpu", framework.reference_settings, purpose), skip_dropped_inputs=True)
        fault: Unavailable | None = Unavailable("no release could be listed")
        for spec in specs:
            try:
                executor = self._backend.executor(spec)
                outcome = executor.run(job)
            except Unavailable as error:
                fault = fault and error
                continue
            fault = None
            vote = vote_from(f"{self._backend.describe(executor)} {framework.reference_label}", outcome, case)
            yield replace(vote, framework=framework.name)
        if fault is not None:
            yield absent(framework.name, fault)
