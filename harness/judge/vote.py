"""Finds the reference by vote. For each output, it is the value on which two independent runtimes agree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np

from harness.domain.case import Case, open_tensor
from harness.domain.job import Outcome, Outputs
from harness.domain.reference import Reference
from harness.domain.status import Precision
from harness.errors import Unavailable
from harness.judge.comparing import compare_output
from harness.judge.verdict import context_for


@dataclass(frozen=True)
class Vote:
    """The outputs of one runtime, or the reason that it gave none."""

    voter: str
    outputs: Mapping[str, Path] = field(default_factory=dict)
    second_outputs: Mapping[str, Path] = field(default_factory=dict)
    abstention: str | None = None
    refused_inputs: bool = False


def vote_from(voter: str, outcome: Outcome, case: Case) -> Vote:
    """Turn an outcome into a vote. An output that changed from run to run is left out."""
    if (failure := outcome.failure) is not None:
        refused = failure.kind == "exception" and failure.stage == "infer"
        cause = " ".join(failure.message.split())
        cause = cause if len(cause) <= 120 else "..." + cause[-120:]
        return Vote(voter, abstention=f"failed at {failure.stage}: {cause}", refused_inputs=refused)
    if outcome.observation.placement == "none":
        return Vote(voter, abstention="did not run on its device")
    first, *later = (variant.outputs for variant in outcome.variants)
    steady = {
        name: path
        for name, path in first.items()
        if path is not None
        and all(_agree(name, first, other, case, outcome.observation.precision) for other in later)
    }
    second = {name: path for name, path in (outcome.second_outputs or {}).items() if path and name in steady}
    return Vote(voter, steady, second, None if steady else "gave no steady tensor")


def absent(voter: str, error: Unavailable) -> Vote:
    """Return the abstention of a voter whose environment is unavailable."""
    return Vote(voter, abstention=f"is unavailable: {error.cause[:160]}")


def count_votes(votes: Sequence[Vote], names: Iterable[str], case: Case) -> Reference:
    """Return a reference with those of the outputs `names` on which two voters agree."""
    outputs: dict[str, Path] = {}
    second_outputs: dict[str, Path] = {}
    winners: dict[str, list[str]] = {}
    unsettled = []
    for name in names:
        pairs = combinations([vote for vote in votes if name in vote.outputs], 2)
        pair = next(((a, b) for a, b in pairs if _agree(name, a.outputs, b.outputs, case)), None)
        if pair is None or _is_all_nan(pair[0].outputs[name], case):
            unsettled.append(name)
            continue
        outputs[name] = pair[0].outputs[name]
        winners.setdefault(f"{pair[0].voter} and {pair[1].voter} agree", []).append(name)
        if _agree(name, pair[0].second_outputs, pair[1].second_outputs, case):
            second_outputs[name] = pair[0].second_outputs[name]
    is_unanimous = len(winners) == 1 and not unsettled
    parts = [who if is_unanimous else f"{who} on {', '.join(which)}" for who, which in winners.items()]
    if unsettled:
        parts.append(_no_majority(votes, unsettled, case))
    description = ("voted: " if outputs else "none: ") + "; ".join(parts)
    return Reference(
        description,
        outputs,
        second_outputs,
        _inputs_in_doubt(votes, case),
        independent_outputs=tuple(filter(None, (_agreeing(vote, outputs, case) for vote in votes))),
    )


def trust_alone(vote: Vote, description: str, case: Case) -> Reference:
    """Return a reference that rests on a single vote."""
    if vote.abstention is not None:
        doubt = _inputs_in_doubt([vote], case)
        return Reference(f"none: {vote.voter} {vote.abstention}", inputs_in_doubt=doubt)
    outputs = {name: path for name, path in vote.outputs.items() if not _is_all_nan(path, case)}
    return Reference(description, outputs, vote.second_outputs)


def _agree(name: str, first: Outputs, second: Outputs, case: Case, ran_at: Precision = "f32") -> bool:
    if not (first.get(name) and second.get(name)):
        return False
    context = context_for(case, ran_at, output=name)
    status = compare_output(name, second, first, case.spec.compare, context).status
    # If the method has nothing to match, such as no detection, the raw values may still agree.
    return (
        compare_output(name, second, first, {}, context).status if status == "unjudged" else status
    ) == "pass"


def _agreeing(vote: Vote, chosen: Mapping[str, Path], case: Case) -> dict[str, Path]:
    """Return the voter's outputs that agree with the chosen values, and were not themselves chosen."""
    return {
        name: path
        for name, path in vote.outputs.items()
        if path != chosen.get(name) and _agree(name, chosen, vote.outputs, case)
    }


def _is_all_nan(path: Path, case: Case) -> bool:
    """Return whether generated inputs made the output all NaN, which would be useless as a reference."""
    tensor = open_tensor(path)
    return (
        case.generated_inputs
        and tensor.dtype.kind == "f"
        and tensor.size > 0
        and bool(np.isnan(tensor).all())
    )


def _inputs_in_doubt(votes: Sequence[Vote], case: Case) -> bool:
    """Return whether a runtime refused the generated inputs, and fewer than two accepted them.

    One acceptance proves little, because some runtimes check less than others.
    """
    accepted = sum(bool(vote.outputs) for vote in votes)
    return case.generated_inputs and accepted < 2 and any(vote.refused_inputs for vote in votes)


def _no_majority(votes: Sequence[Vote], names: list[str], case: Case) -> str:
    """Explain why the outputs `names` have no reference."""
    values = [vote.outputs[names[0]] for vote in votes if names[0] in vote.outputs]
    if values and all(_is_all_nan(path, case) for path in values):
        return f"the generated inputs make {', '.join(names)} all NaN; give `inputs`"
    abstentions = "; ".join(f"{vote.voter} {vote.abstention}" for vote in votes if vote.abstention)
    return f"no two runtimes agree on {', '.join(names)}" + (f" ({abstentions})" if abstentions else "")
