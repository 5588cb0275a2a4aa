"""Getting a case's reference: from its file, from a named cell, or by running the voters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from harness import versions
from harness.domain.case import CODE_FORMATS, Case, Reference
from harness.domain.formats import in_format
from harness.domain.outcome import Outcome, job_for
from harness.domain.packages import ReleaseSource
from harness.domain.plan import Cell, EnvironmentSpec, Plan, Settings, VirtualEnvSpec
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.frameworks.description import Framework
from harness.judge.output import is_padded
from harness.judge.vote import Ballot, ballot_from, count_votes, trust_alone
from harness.matrix.resolve import choose
from harness.schedule.checking import as_cell_sees
from harness.schedule.evaluation import evaluator_ballot
from harness.schedule.lab import Lab

PLAINLY = {"onnxruntime": "unoptimised", "openvino": "at f32", "paddle": "without optimisation"}


class Referee:
    def __init__(self, plan: Plan, lab: Lab, source: ReleaseSource) -> None:
        self._plan = plan
        self._lab = lab
        self._source = source
        self.trusted: Cell | None = None
        """A release that the user knows to be right, for a model that gets no vote."""

    def reference(self, case: Case) -> Reference:
        return replace(self._for_set(case), further_sets=tuple(map(self._for_set, case.further_sets)))

    def _for_set(self, case: Case) -> Reference:
        if (cell := self._plan.reference_cells.get(case.spec.name)) is not None:
            return self._from_cell(cell, case)
        missing = [output.name for output in case.model.outputs if output.name not in case.expected]
        if case.model.format in CODE_FORMATS and not case.expected:
            return self._from_code(case)
        if not missing:
            return Reference("the expected values given", case.expected)
        found = self._vote(case, missing) if case.model.format == "onnx" else self._from_only_reader(case)
        if not case.expected:
            return found
        description = (
            f"the expected values given for {', '.join(case.expected)}; for the rest, {found.description}"
        )
        second = {name: path for name, path in found.second_outputs.items() if name in missing}
        return Reference(description, {**found.outputs, **case.expected}, second)

    def _from_cell(self, cell: Cell, case: Case) -> Reference:
        own = as_cell_sees(cell, case, Reference(""))[0]
        try:
            if obstacle := self._lab.obstacle(cell, case):
                raise Unavailable(obstacle.message)
            job = job_for(own, cell.device, cell.settings, "repeat")
            outcome = self._lab.station(cell.environment).run(job)
        except Unavailable as error:
            return trust_alone(_absent(cell.id, error), "", case)
        _restore_declared_forms(outcome, own)
        reference = trust_alone(
            ballot_from(cell.id, outcome, case), f"the cell {cell.id}, as the matrix asks", case
        )
        seen = outcome.observation
        return in_format(own, replace(reference, precision=seen.precision, weights=seen.weights), case.model)[
            1
        ]

    def _from_code(self, case: Case) -> Reference:
        """From the newest of the case's own environments in which it runs, since those have what it needs."""
        ballots = []
        for framework, spec, settings in self._homes_of(case):
            adapter = None if case.model.format == "script" else "pytorch"
            try:
                station = self._lab.station(spec)
                outcome = station.run(replace(job_for(case, "cpu", settings, "repeat"), adapter=adapter))
            except Unavailable as error:
                ballots.append(_absent(framework.name, error))
                continue
            voter = f"{framework.name} {station.version}"
            description = f"{voter} on the CPU, alone: nothing else runs this script"
            if adapter:
                description = voter = f"eager PyTorch {station.info.packages.get('torch', '')} on the CPU"
            ballots.append(ballot_from(voter, outcome, case))
            if ballots[-1].abstention is None:
                seen = outcome.observation
                return replace(
                    trust_alone(ballots[-1], description, case),
                    precision=seen.precision,
                    weights=seen.weights,
                )
        return trust_alone(
            ballots[0] if ballots else Ballot("no environment", abstention="can run it"), "", case
        )

    def _homes_of(self, case: Case) -> Iterator[tuple[Framework, EnvironmentSpec, Settings]]:
        is_script, torch = case.model.format == "script", FRAMEWORKS["torch"]
        cells = [
            cell
            for cell in self._plan.cells
            if cell.case == case.spec.name
            and (is_script or "module" in FRAMEWORKS[cell.framework].formats)
            and not self._lab.device_absence(cell)
        ]
        cells.sort(key=lambda cell: (cell.config != "default", cell.device != "cpu"))
        cells.sort(
            key=lambda cell: (cell.framework == "torch", versions.sort_key(cell.version or cell.requested)),
            reverse=True,
        )
        seen = set()
        for cell in [self.trusted, *cells] if self.trusted else cells:
            framework = FRAMEWORKS[cell.framework]
            if cell.environment not in seen:
                seen.add(cell.environment)
                plainest = framework.plainest_for("script", cell.settings) if is_script else torch.plainest
                yield framework, cell.environment, plainest
                # A script may refuse keys that it does not know.
                yield from [(framework, cell.environment, cell.settings)] if is_script else []
        for spec in self.environments(torch) if not cells and not is_script else ():
            if isinstance(spec, VirtualEnvSpec):
                yield torch, replace(spec, requirements=case.spec.requirements), torch.plainest

    def _vote(self, case: Case, names: list[str]) -> Reference:
        ballots = [evaluator_ballot(case, self._lab), next(self._ballots(FRAMEWORKS["onnxruntime"], case))]
        reference = count_votes(ballots, names, case)
        if len(reference.outputs) < len(names):
            ballots.append(next(self._ballots(FRAMEWORKS["openvino"], case)))
            reference = count_votes(ballots, names, case)
        return reference

    def _from_only_reader(self, case: Case) -> Reference:
        framework = next(each for each in FRAMEWORKS.values() if case.model.format in each.formats)
        ballots = self._ballots(framework, case, [self.trusted.environment] if self.trusted else [])
        ballot = next(ballots)
        if ballot.abstention is not None:
            ballot = next((older for older in ballots if older.abstention is None), ballot)
        return trust_alone(
            ballot, f"{ballot.voter} on the CPU, alone: no other framework reads this model", case
        )

    def _ballots(
        self, framework: Framework, case: Case, first: Sequence[EnvironmentSpec] = ()
    ) -> Iterator[Ballot]:
        """From each of a framework's environments that works, newest first. At least one."""
        job = replace(job_for(case, "cpu", framework.plainest, "repeat"), skip_dropped_inputs=True)
        fault: Unavailable | None = Unavailable("no release could be listed")
        for spec in chain(first, self.environments(framework)):
            try:
                station = self._lab.station(spec)
                outcome = station.run(job)
            except Unavailable as error:
                fault = fault and error
                continue
            fault = None
            yield ballot_from(f"{framework.name} {station.version} {PLAINLY[framework.name]}", outcome, case)
        if fault is not None:
            yield _absent(framework.name, fault)

    def environments(self, framework: Framework) -> Iterator[EnvironmentSpec]:
        """The newest release; and, for a host that can't get it, those that the matrix uses."""
        indexes, cpu = self._plan.indexes, framework.device("cpu")
        with suppress(Unavailable):
            releases = self._source.releases(framework.packages[0], indexes)
            for release in choose(releases, versions.LATEST, framework.oldest, pre=False):
                yield VirtualEnvSpec(
                    framework.name, release, indexes, None, framework.companions(release, cpu)
                )
        cells = [
            cell
            for cell in self._plan.cells
            if cell.framework == framework.name and not self._lab.device_absence(cell)
        ]
        cells.sort(key=lambda cell: versions.sort_key(cell.version), reverse=True)
        yield from dict.fromkeys(cell.environment for cell in cells)


def _restore_declared_forms(outcome: Outcome, case: Case) -> None:
    """One framework's padding and storage types must not become what the others are held to."""
    api = outcome.observation
    for outputs in (*(variant.outputs for variant in outcome.variants), outcome.second_outputs or {}):
        for spec in case.model.outputs:
            if path := outputs.get(spec.name):
                tensor = np.load(path)
                if spec.shape is not None and is_padded(tensor, len(spec.shape), api.min_rank):
                    tensor = tensor.reshape((-1,) if spec.shape or tensor.size > 1 else ())
                np.save(path, tensor if api.keeps_dtypes or spec.dtype is None else tensor.astype(spec.dtype))


def _absent(voter: str, error: Unavailable) -> Ballot:
    return Ballot(voter, abstention=f"is unavailable: {error.cause[:160]}")
