"""Finding the outputs that a case's cells are judged against.

They come from the first of these that applies: a cell that the matrix names, the expected values that the
user gave, or the strategy of the model's format (a vote, its sole reader, or the code's own run).
Where a vote fails, they come from the release that the user gave as good, or else from the one runtime that
computes them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np

from harness import versions
from harness.cases.formats.onnx_lineage import has_quantiser
from harness.domain.case import Case, open_tensor
from harness.domain.format_matching import in_format
from harness.domain.job import Outcome, Variant, job_for
from harness.domain.model_formats import ONNX
from harness.domain.packages import ReleaseSource
from harness.domain.plan import Cell, EnvironmentSpec, Plan, Settings, VirtualEnvSpec
from harness.domain.reference import Reference
from harness.engine.check import Subject
from harness.engine.judging import OutcomeJudge
from harness.engine.voters import Voters, voting_frameworks
from harness.errors import Unavailable
from harness.execution.base import Backend
from harness.frameworks import FRAMEWORKS
from harness.frameworks.base import Framework
from harness.frameworks.pytorch import TORCH
from harness.judge.output import is_padded
from harness.judge.verdict import context_for
from harness.judge.vote import Vote, absent, count_releases, count_votes, listed, trust_alone, vote_from

MOST_RELEASES_TRIED = 5


@dataclass(frozen=True)
class Candidate:
    """An environment and settings in which a script or a module may be run to get its reference."""

    environment: EnvironmentSpec
    settings: Settings
    config: str = "default"


class ReferenceResolver:
    """Finds the reference for the cases of one plan."""

    def __init__(self, plan: Plan, backend: Backend, releases: ReleaseSource) -> None:
        self._plan = plan
        self._backend = backend
        self.voters = Voters(plan, backend, releases)
        self.judge = OutcomeJudge(backend, self.environments)
        self.trusted: Cell | None = None
        """A release that the user knows to be right. It decides wherever no vote does."""

    def reference(self, case: Case) -> Reference:
        """Return the reference for each of the case's input sets."""
        return replace(self._for_set(case), further_sets=tuple(map(self._for_set, case.further_sets)))

    def environments(self, framework: Framework) -> Iterator[EnvironmentSpec]:
        """Yield the framework's newest release, and then, in case that can't be had, the matrix's own."""
        return self.voters.environments(framework)

    def _for_set(self, case: Case) -> Reference:
        if (cell := self._plan.reference_cells.get(case.spec.name)) is not None:
            return self._from_cell(cell, case, f"the cell {cell.id}, as {self._plan.reference_asked_by} asks")
        strategy = case.model.format.reference
        if strategy == "own-run" and not case.expected:
            return self._from_own_run(case)
        missing = [output.name for output in case.model.outputs if output.name not in case.expected]
        if not missing:
            return Reference("the expected values given", case.expected)
        found = self._from_vote(case, missing) if strategy == "vote" else self._from_sole_reader(case)
        if not case.expected:
            return found
        description = (
            f"the expected values given for {', '.join(case.expected)}; for the rest, {found.description}"
        )
        second = {name: path for name, path in found.second_outputs.items() if name in missing}
        return replace(
            found, description=description, outputs={**found.outputs, **case.expected}, second_outputs=second
        )

    def _from_cell(self, cell: Cell, case: Case, description: str) -> Reference:
        own = Subject(case, Reference("")).for_cell(cell).case
        try:
            if obstacle := self._backend.obstacle(cell := self._backend.assign(cell), case):
                raise Unavailable(obstacle.message)
            job = job_for(own, cell.device, cell.settings, "repeat")
            outcome = self._backend.executor_for(cell).run(job)
        except Unavailable as error:
            return trust_alone(absent(cell.id, error), "", case)
        _restore_declared_forms(outcome, own)
        reference = trust_alone(vote_from(cell.id, outcome, case), description, case)
        seen = outcome.observation
        reference = replace(reference, precision=seen.precision, weights=seen.weights)
        return in_format(own, reference, case.model)[1]

    def _from_vote(self, case: Case, names: list[str]) -> Reference:
        """Ask one runtime after another until two agree on every output. Else use the best that there is."""
        votes: list[Vote] = []
        for vote in self.voters.independent(case):
            votes.append(vote)
            reference = count_votes(votes, names, case)
            if len(reference.outputs) == len(names):
                return reference
        reference = self._within_noise(case, votes, names, reference)
        if len(reference.outputs) == len(names):
            return reference
        if self.trusted is not None:
            label = f"{self.trusted.block} {self.trusted.version or self.trusted.requested}"
            good = self._from_cell(self.trusted, case, f"{label}, the release given as good")
            if good.outputs:
                why = reference.description.removeprefix("none: ")
                since = "" if reference.outputs else f", since the vote failed: {why}"
                good = replace(good, description=good.description + since)
                return _filled_in(reference, good, names)
        # One runtime's consent proves little about generated inputs that the strictest one refused.
        loaded = (vote for vote in votes if vote.framework and (vote.outputs or vote.refused_inputs))
        if case.generated_inputs and next(loaded, votes[0]).refused_inputs and reference.inputs_in_doubt:
            return reference
        return self._from_one_runtime(case, votes, names, reference)

    def _within_noise(self, case: Case, votes: list[Vote], names: list[str], voted: Reference) -> Reference:
        """Fill in the rounded outputs on which two voters differ by no more than the measured noise."""
        may_tip = case.model.format == ONNX and has_quantiser(case.model.path)
        coarse = [name for name in names if may_tip or context_for(case, output=name).precision != "f32"]
        for first, second in combinations(votes, 2):
            shared = [
                n for n in coarse if n in first.outputs and n in second.outputs and n not in voted.outputs
            ]
            if not shared or second.framework is None or voted.inputs_give_nan:
                continue
            framework, values = FRAMEWORKS[second.framework], {name: first.outputs[name] for name in shared}
            outcome = Outcome(second.outputs[shared[0]].parent, "", variants=(Variant(second.outputs, 1),))
            with suppress(Unavailable):
                executor = self._backend.executor(next(self.environments(framework)))
                verdict = self.judge.judge(
                    outcome, case, Reference("", values), executor, framework.reference_settings
                )
                agreed = {each.name: values[each.name] for each in verdict.outputs if each.status == "pass"}
                description = f"voted: {first.voter} and {second.voter} agree within the measured noise"
                others = ({name: second.outputs[name] for name in agreed},)
                found = Reference(description, agreed, independent_outputs=others)
                voted = _filled_in(voted, found, names) if agreed else voted
        return voted

    def _from_one_runtime(
        self, case: Case, votes: list[Vote], names: list[str], voted: Reference
    ) -> Reference:
        """Fill in the outputs that only one runtime computes, such as those of its own operators."""
        for vote in sorted(votes, key=lambda each: not each.outputs):
            others = [each for each in votes if each is not vote]
            lone = [name for name in names if all(name not in each.outputs for each in others)]
            releases = self._releases_of(vote, case) if lone else []
            if releases and releases[0].outputs.keys() & lone:
                found = count_releases(releases, others, lone, case)
                if found.outputs or (len(releases) > 1 and not voted.outputs and not voted.inputs_give_nan):
                    return _filled_in(voted, replace(found, inputs_in_doubt=voted.inputs_in_doubt), names)
        return voted

    def _releases_of(self, vote: Vote, case: Case) -> list[Vote]:
        """Return the votes of the two newest releases of a voter that run the model, or of as many as do."""
        found = [vote] if vote.outputs else []
        is_tested = any(cell.framework == vote.framework for cell in self._plan.cells)
        if vote.framework is None or not (found or is_tested):
            return found
        framework = FRAMEWORKS[vote.framework]
        specs = islice(dict.fromkeys(self.voters.environments(framework, minors=2)), 1, MOST_RELEASES_TRIED)
        older = (each for each in self.voters.each(framework, specs, case) if each.voter != vote.voter)
        return found + list(islice((each for each in older if each.outputs), 2 - len(found)))

    def _from_sole_reader(self, case: Case) -> Reference:
        (framework,) = voting_frameworks(case.model.format)
        trusted = [self.trusted.environment] if self.trusted else []
        vote = next(self.voters.each(framework, trusted, case))
        if vote.abstention is None:
            return trust_alone(vote, f"{vote.voter} on the CPU, alone: it is the release given as good", case)
        votes = self.voters.each(framework, self.environments(framework), case)
        vote = next(votes)
        if vote.abstention is not None:
            vote = next((older for older in votes if older.abstention is None), vote)
        return trust_alone(vote, f"{vote.voter} on the CPU, alone: no other framework reads this model", case)

    def _from_own_run(self, case: Case) -> Reference:
        """Run a script, or a module in eager PyTorch, on the CPU in the first candidate where it works."""
        adapter = TORCH.adapter if case.model.format.is_pytorch else None
        votes, found, has_raised = [], [], False
        for candidate in self._candidates(case):
            try:
                executor = self._backend.executor(candidate.environment)
                job = job_for(case, "cpu", candidate.settings, "repeat")
                outcome = executor.run(replace(job, adapter=adapter))
            except Unavailable as error:
                votes.append(absent("its environment", error))
                continue
            config = "" if candidate.config == "default" else f" with config {candidate.config}"
            voter = f"{self._backend.describe(executor)}{config}"
            description = f"{voter} on the CPU, alone: nothing else runs this script"
            if adapter:
                description = voter = f"eager PyTorch {executor.info.packages.get('torch', '')} on the CPU"
            votes.append(vote_from(voter, outcome, case))
            has_raised = has_raised or (outcome.failure is not None and outcome.failure.kind == "exception")
            if votes[-1].abstention is None:
                reference, seen = trust_alone(votes[-1], description, case), outcome.observation
                found.append(replace(reference, precision=seen.precision, weights=seen.weights))
                # Nothing but zeros or NaN may be the very fault that is looked for, so try an older release.
                if not _is_blank(reference):
                    return found[-1]
        if found:
            return found[0]
        vote = votes[0] if votes else Vote("no environment", abstention="can run it")
        return replace(trust_alone(vote, "", case), code_in_doubt=bool(adapter) and has_raised)

    def _candidates(self, case: Case) -> Iterator[Candidate]:
        """Yield the trusted release, and then the newest first. PyTorch comes before a converter."""
        model_format = case.model.format
        # The whole matrix counts, so that `--only` never leaves a cell to be its own reference.
        cells = [
            cell
            for cell in self._plan.every_cell
            if cell.case == case.spec.name
            and (not model_format.is_pytorch or model_format in FRAMEWORKS[cell.framework].formats)
            and not self._backend.device_absence(cell)
        ]
        cells.sort(key=lambda cell: (cell.config != "default", cell.device != "cpu"))
        cells.sort(
            key=lambda cell: (
                cell.framework == TORCH.name,
                versions.sort_key(cell.version or cell.requested),
            ),
            reverse=True,
        )
        tried: list[Candidate] = []
        for cell in [self.trusted, *cells] if self.trusted else cells:
            for candidate in _candidates_in(cell, case):
                if candidate not in tried:
                    tried.append(candidate)
                    yield candidate
        for spec in self.environments(TORCH) if model_format.is_pytorch and not tried else ():
            if isinstance(spec, VirtualEnvSpec):
                yield Candidate(replace(spec, requirements=case.spec.requirements), TORCH.reference_settings)


def _filled_in(voted: Reference, best: Reference, names: Sequence[str]) -> Reference:
    """Return the voted reference, with the values of `best` for the outputs that the vote left open."""
    added = {name: path for name, path in best.outputs.items() if name in names and name not in voted.outputs}
    if voted.outputs and not added:
        return voted
    second = {name: path for name, path in best.second_outputs.items() if name in added}
    settled = f"{voted.description}; for {listed(list(added))}, " if voted.outputs else ""
    return replace(
        best,
        description=settled + best.description,
        outputs={**voted.outputs, **added},
        second_outputs={**voted.second_outputs, **second},
        independent_outputs=voted.independent_outputs + best.independent_outputs,
    )


def _candidates_in(cell: Cell, case: Case) -> list[Candidate]:
    if case.model.format.is_pytorch:
        return [Candidate(cell.environment, TORCH.reference_settings)]
    # A script may refuse keys that it does not know, so the cell's own settings are tried too.
    safest = FRAMEWORKS[cell.framework].reference_settings_for(case.model.format, cell.settings)
    return [Candidate(cell.environment, each, cell.config) for each in (safest, cell.settings)]


def _is_blank(reference: Reference) -> bool:
    tensors = map(open_tensor, reference.outputs.values())
    return all(each.dtype.kind == "f" and (not each.any() or np.isnan(each).all()) for each in tensors)


def _restore_declared_forms(outcome: Outcome, case: Case) -> None:
    """Undo one framework's padding and storage types, so that the others are not held to them."""
    api = outcome.observation
    for outputs in (*(variant.outputs for variant in outcome.variants), outcome.second_outputs or {}):
        for spec in case.model.outputs:
            if path := outputs.get(spec.name):
                tensor = np.load(path)
                if spec.shape is not None and is_padded(tensor, len(spec.shape), api.min_rank):
                    tensor = tensor.reshape((-1,) if spec.shape or tensor.size > 1 else ())
                np.save(path, tensor if api.keeps_dtypes or spec.dtype is None else tensor.astype(spec.dtype))
