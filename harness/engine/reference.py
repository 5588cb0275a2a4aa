"""Getting a case's reference: from its file, from a named cell, or by running the voters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from harness import versions
from harness.domain.case import Case, Reference, open_tensor
from harness.domain.format_matching import in_format
from harness.domain.job import Outcome, job_for
from harness.domain.model_formats import ONNX, SCRIPT, TORCH_MODULE
from harness.domain.packages import ReleaseSource
from harness.domain.plan import Cell, EnvironmentSpec, Plan, Settings, VirtualEnvSpec
from harness.engine.check import as_cell_sees
from harness.engine.evaluator import evaluator_vote
from harness.errors import Unavailable
from harness.execution.local import Backend
from harness.frameworks import FRAMEWORKS
from harness.frameworks.base import Framework
from harness.frameworks.pytorch import TORCH
from harness.judge.output import is_padded
from harness.judge.vote import Vote, absent, count_votes, trust_alone, vote_from
from harness.matrix.resolve import choose

PLAINLY = {"onnxruntime": "unoptimised", "openvino": "at f32", "paddle": "without optimisation"}


class ReferenceResolver:
    def __init__(self, plan: Plan, backend: Backend, source: ReleaseSource) -> None:
        self._plan = plan
        self._backend = backend
        self._source = source
        self.trusted: Cell | None = None
        """A release that the user knows to be right, for a model that gets no vote."""

    def reference(self, case: Case) -> Reference:
        return replace(self._for_set(case), further_sets=tuple(map(self._for_set, case.further_sets)))

    def _for_set(self, case: Case) -> Reference:
        if (cell := self._plan.reference_cells.get(case.spec.name)) is not None:
            return self._from_cell(cell, case)
        missing = [output.name for output in case.model.outputs if output.name not in case.expected]
        if not case.model.format.has_signature and not case.expected:
            return code_reference(case, self._homes(case), self._backend)
        if not missing:
            return Reference("the expected values given", case.expected)
        found = self._vote(case, missing) if case.model.format == ONNX else self._from_only_reader(case)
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
            if obstacle := self._backend.obstacle(cell := self._backend.placed(cell), case):
                raise Unavailable(obstacle.message)
            job = job_for(own, cell.device, cell.settings, "repeat")
            outcome = self._backend.executor_for(cell).run(job)
        except Unavailable as error:
            return trust_alone(absent(cell.id, error), "", case)
        _restore_declared_forms(outcome, own)
        reference = trust_alone(
            vote_from(cell.id, outcome, case), f"the cell {cell.id}, as the matrix asks", case
        )
        seen = outcome.observation
        reference = replace(reference, precision=seen.precision, weights=seen.weights)
        return in_format(own, reference, case.model)[1]

    def _homes(self, case: Case) -> Iterator[Candidate]:
        """From the whole matrix, so that `--only` never leaves a cell to be its own reference."""
        cells = [cell for cell in self._plan.every_cell if not self._backend.device_absence(cell)]
        own = list(homes_of(case, cells, self.trusted))
        yield from own
        for spec in () if own or case.model.format == SCRIPT else self.environments(TORCH):
            if isinstance(spec, VirtualEnvSpec):
                yield Candidate(replace(spec, requirements=case.spec.requirements), TORCH.reference_settings)

    def _vote(self, case: Case, names: list[str]) -> Reference:
        votes = [evaluator_vote(case, self._backend), next(self._votes(FRAMEWORKS["onnxruntime"], case))]
        reference = count_votes(votes, names, case)
        if len(reference.outputs) < len(names):
            votes.append(next(self._votes(FRAMEWORKS["openvino"], case)))
            reference = count_votes(votes, names, case)
        return reference

    def _from_only_reader(self, case: Case) -> Reference:
        framework = next(each for each in FRAMEWORKS.values() if case.model.format in each.formats)
        votes = self._votes(framework, case, [self.trusted.environment] if self.trusted else [])
        vote = next(votes)
        if vote.abstention is not None:
            vote = next((older for older in votes if older.abstention is None), vote)
        return trust_alone(vote, f"{vote.voter} on the CPU, alone: no other framework reads this model", case)

    def _votes(
        self, framework: Framework, case: Case, first: Sequence[EnvironmentSpec] = ()
    ) -> Iterator[Vote]:
        """From each of a framework's environments that works, newest first. At least one."""
        job = replace(job_for(case, "cpu", framework.reference_settings, "repeat"), skip_dropped_inputs=True)
        fault: Unavailable | None = Unavailable("no release could be listed")
        for spec in chain(first, self.environments(framework)):
            try:
                executor = self._backend.executor(spec)
                outcome = executor.run(job)
            except Unavailable as error:
                fault = fault and error
                continue
            fault = None
            yield vote_from(f"{self._backend.named(executor)} {PLAINLY[framework.name]}", outcome, case)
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
            if cell.framework == framework.name and not self._backend.device_absence(cell)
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


@dataclass(frozen=True)
class Candidate:
    environment: EnvironmentSpec
    settings: Settings
    config: str = "default"


def code_reference(case: Case, homes: Iterable[Candidate], backend: Backend) -> Reference:
    """From the first in which it runs."""
    votes, adapter = [], None if case.model.format == SCRIPT else TORCH.adapter
    found, has_raised = [], False
    for home in homes:
        try:
            executor = backend.executor(home.environment)
            outcome = executor.run(replace(job_for(case, "cpu", home.settings, "repeat"), adapter=adapter))
        except Unavailable as error:
            votes.append(absent("its environment", error))
            continue
        config = "" if home.config == "default" else f" with config {home.config}"
        voter = f"{backend.named(executor)}{config}"
        description = f"{voter} on the CPU, alone: nothing else runs this script"
        if adapter:
            description = voter = f"eager PyTorch {executor.info.packages.get('torch', '')} on the CPU"
        votes.append(vote_from(voter, outcome, case))
        has_raised = has_raised or (outcome.failure is not None and outcome.failure.kind == "exception")
        if votes[-1].abstention is None:
            reference, seen = trust_alone(votes[-1], description, case), outcome.observation
            found.append(replace(reference, precision=seen.precision, weights=seen.weights))
            if not _is_blank(reference):
                return found[-1]
    if found:
        return found[0]
    vote = votes[0] if votes else Vote("no environment", abstention="can run it")
    return replace(trust_alone(vote, "", case), code_in_doubt=bool(adapter) and has_raised)


def _is_blank(reference: Reference) -> bool:
    """Nothing but zeros or NaN may be the very fault that is looked for, so an older release is asked."""
    tensors = map(open_tensor, reference.outputs.values())
    return all(each.dtype.kind == "f" and (not each.any() or np.isnan(each).all()) for each in tensors)


def homes_of(case: Case, cells: Sequence[Cell], trusted: Cell | None) -> Iterator[Candidate]:
    """The trusted release's, and then the newest first. For a module, PyTorch's come before a converter's."""
    is_script = case.model.format == SCRIPT
    own = [
        cell
        for cell in cells
        if cell.case == case.spec.name and (is_script or TORCH_MODULE in FRAMEWORKS[cell.framework].formats)
    ]
    own.sort(key=lambda cell: (cell.config != "default", cell.device != "cpu"))
    own.sort(
        key=lambda cell: (cell.framework == TORCH.name, versions.sort_key(cell.version or cell.requested)),
        reverse=True,
    )
    tried = []
    for cell in [trusted, *own] if trusted else own:
        homes = [Candidate(cell.environment, TORCH.reference_settings)]
        if is_script:
            # A script may refuse keys that it does not know.
            reference_settings = FRAMEWORKS[cell.framework].reference_settings_for(SCRIPT, cell.settings)
            homes = [
                Candidate(cell.environment, each, cell.config) for each in (reference_settings, cell.settings)
            ]
        for home in homes:
            if home not in tried:
                tried.append(home)
                yield home
