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
from harness.domain.plan import Cell, EnvironmentSpec, Plan, VirtualEnvSpec
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.frameworks.description import Framework
from harness.frameworks.pytorch import TORCH
from harness.judge.output import is_padded
from harness.judge.vote import Ballot, absent, ballot_from, count_votes, trust_alone
from harness.matrix.resolve import choose
from harness.schedule.checking import as_cell_sees
from harness.schedule.code_reference import Home, code_reference, homes_of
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
            return code_reference(case, self._homes(case), self._lab)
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
            if obstacle := self._lab.obstacle(cell := self._lab.placed(cell), case):
                raise Unavailable(obstacle.message)
            job = job_for(own, cell.device, cell.settings, "repeat")
            outcome = self._lab.station_of(cell).run(job)
        except Unavailable as error:
            return trust_alone(absent(cell.id, error), "", case)
        _restore_declared_forms(outcome, own)
        reference = trust_alone(
            ballot_from(cell.id, outcome, case), f"the cell {cell.id}, as the matrix asks", case
        )
        seen = outcome.observation
        reference = replace(reference, precision=seen.precision, weights=seen.weights)
        return in_format(own, reference, case.model)[1]

    def _homes(self, case: Case) -> Iterator[Home]:
        """From the whole matrix, so that `--only` never leaves a cell to be its own reference."""
        cells = [cell for cell in self._plan.every_cell if not self._lab.device_absence(cell)]
        own = list(homes_of(case, cells, self.trusted))
        yield from own
        for spec in () if own or case.model.format == "script" else self.environments(TORCH):
            if isinstance(spec, VirtualEnvSpec):
                yield Home(replace(spec, requirements=case.spec.requirements), TORCH.plainest)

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
            yield ballot_from(f"{self._lab.named(station)} {PLAINLY[framework.name]}", outcome, case)
        if fault is not None:
            yield absent(framework.name, fault)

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
