"""Finds the reference by vote. For each output, it is the value on which two independent runtimes agree."""

from __future__ import annotations

import textwrap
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

LONGEST_CAUSE = 300
MOST_LISTED = 4
UNSTEADY = "gave outputs that change from run to run, as those of a random operator do"
INPUTS_HINT = "give `inputs` or `shapes` (--inputs, --shape)"


@dataclass(frozen=True)
class Vote:
    """The outputs of one runtime, or the reason that it gave none."""

    voter: str
    outputs: Mapping[str, Path] = field(default_factory=dict)
    second_outputs: Mapping[str, Path] = field(default_factory=dict)
    abstention: str | None = None
    refused_inputs: bool = False
    framework: str | None = None
    """The framework that gave the vote. It is None for ONNX's evaluator."""


def vote_from(voter: str, outcome: Outcome, case: Case) -> Vote:
    """Turn an outcome into a vote. An output that changed from run to run is left out."""
    if (failure := outcome.failure) is not None:
        refused = failure.kind == "exception" and failure.stage == "infer"
        cause = _last_words(failure.message)
        return Vote(voter, abstention=f"failed at {failure.stage}: {cause}", refused_inputs=refused)
    if outcome.observation.placement == "none":
        return Vote(voter, abstention="did not run on its device")
    first, *later = (variant.outputs for variant in outcome.variants)
    steady = {
        name: path
        for name, path in first.items()
        if path is not None
        and all(agree(name, first, other, case, outcome.observation.precision) for other in later)
    }
    second = {name: path for name, path in (outcome.second_outputs or {}).items() if path and name in steady}
    abstention = UNSTEADY if any(first.values()) else "gave no tensor"
    return Vote(voter, steady, second, None if steady else abstention)


def absent(voter: str, error: Unavailable) -> Vote:
    """Return the abstention of a voter whose environment is unavailable."""
    return Vote(
        voter,
        abstention=f"is unavailable: {textwrap.shorten(error.cause, LONGEST_CAUSE, placeholder=' ...')}",
    )


def count_votes(votes: Sequence[Vote], names: Iterable[str], case: Case) -> Reference:
    """Return a reference with those of the outputs `names` on which two voters agree.

    Its description names any voter that was outvoted, and says why an output has no majority.
    """
    outputs: dict[str, Path] = {}
    second_outputs: dict[str, Path] = {}
    winners: dict[str, list[str]] = {}
    unsettled = []
    for name in names:
        pairs = combinations([vote for vote in votes if name in vote.outputs], 2)
        pair = next(((a, b) for a, b in pairs if agree(name, a.outputs, b.outputs, case)), None)
        if pair is None or is_all_nan(pair[0].outputs[name], case):
            unsettled.append(name)
            continue
        outputs[name] = pair[0].outputs[name]
        winners.setdefault(f"{pair[0].voter} and {pair[1].voter} agree", []).append(name)
        if agree(name, pair[0].second_outputs, pair[1].second_outputs, case):
            second_outputs[name] = pair[0].second_outputs[name]
    is_unanimous = len(winners) == 1 and not unsettled
    parts = [who if is_unanimous else f"{who} on {listed(which)}" for who, which in winners.items()]
    independent = []
    for vote in votes:
        others = [name for name, path in vote.outputs.items() if outputs.get(name, path) != path]
        agreeing = {name: vote.outputs[name] for name in others if agree(name, outputs, vote.outputs, case)}
        independent += [agreeing] if agreeing else []
        if outvoted := [name for name in others if name not in agreeing]:
            parts.append(f"{vote.voter} disagrees on {listed(outvoted)}")
    if unsettled:
        parts.append(_no_majority(votes, unsettled, case))
    return Reference(
        ("voted: " if outputs else "none: ") + "; ".join(parts),
        outputs,
        second_outputs,
        _inputs_in_doubt(votes, case),
        independent_outputs=tuple(independent),
        inputs_give_nan=any(_is_nan_for_all(votes, name, case) for name in unsettled),
    )


def trust_alone(vote: Vote, description: str, case: Case) -> Reference:
    """Return a reference that rests on a single vote."""
    if vote.abstention is not None:
        doubt = _inputs_in_doubt([vote], case)
        hint = f"; the inputs were generated, so {INPUTS_HINT}" if doubt else ""
        return Reference(f"none: {vote.voter} {vote.abstention}{hint}", inputs_in_doubt=doubt)
    outputs = {name: path for name, path in vote.outputs.items() if not is_all_nan(path, case)}
    return Reference(
        description, outputs, vote.second_outputs, inputs_give_nan=len(outputs) < len(vote.outputs)
    )


def count_releases(
    releases: Sequence[Vote], others: Sequence[Vote], names: Sequence[str], case: Case
) -> Reference:
    """Return a reference for outputs that only one runtime computes, from one or two of its releases.

    Where two releases differ, either may have the bug, so that output gets no reference. `others` holds the
    votes of the other runtimes.
    """
    first, *second = releases
    usable = [name for name in names if name in first.outputs and not is_all_nan(first.outputs[name], case)]
    differing = [
        name
        for name in usable
        if second and name in second[0].outputs and not agree(name, first.outputs, second[0].outputs, case)
    ]
    outputs = {name: first.outputs[name] for name in usable if name not in differing}
    reasons = _abstentions(others)
    if second and not outputs:
        description = f"none: {first.voter} and {second[0].voter} differ on {listed(differing)}"
        return Reference(
            f"{description}, and no other runtime can decide; name a `reference` (--reference){reasons}"
        )
    confirmed = f", checked only against {second[0].voter}" if second else ", alone"
    description = f"{first.voter}{confirmed}: no other runtime computes {listed(list(outputs))}{reasons}"
    if differing:
        description += f"; they differ on {listed(differing)}"
    return Reference(
        description,
        outputs,
        {
            name: first.second_outputs[name]
            for name in outputs
            if agree(name, first.second_outputs, releases[-1].second_outputs, case)
        },
        independent_outputs=tuple({n: p for n, p in each.outputs.items() if n in outputs} for each in second),
        sole_sources=dict.fromkeys(outputs, first.framework),
    )


def listed(names: Sequence[str]) -> str:
    """Join names as in `a, b and c`, and count those past the first few."""
    shown = [*names[:MOST_LISTED], *([f"{len(names) - MOST_LISTED} more"] if names[MOST_LISTED:] else [])]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def agree(name: str, first: Outputs, second: Outputs, case: Case, ran_at: Precision = "f32") -> bool:
    """Return whether both have the output `name`, with values that the case's comparison accepts."""
    if not (first.get(name) and second.get(name)):
        return False
    context = context_for(case, ran_at, output=name)
    status = compare_output(name, second, first, case.spec.compare, context).status
    # If the method has nothing to match, such as no detection, the raw values may still agree.
    return (
        compare_output(name, second, first, {}, context).status if status == "unjudged" else status
    ) == "pass"


def is_all_nan(path: Path, case: Case) -> bool:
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


def _is_nan_for_all(votes: Sequence[Vote], name: str, case: Case) -> bool:
    values = [vote.outputs[name] for vote in votes if name in vote.outputs]
    return bool(values) and all(is_all_nan(path, case) for path in values)


def _no_majority(votes: Sequence[Vote], names: list[str], case: Case) -> str:
    """Explain why the outputs `names` have no reference."""
    if _is_nan_for_all(votes, names[0], case):
        return f"the generated inputs make {listed(names)} all NaN; give `inputs`"
    if _inputs_in_doubt(votes, case):
        return f"the generated inputs are refused, so {INPUTS_HINT}{_abstentions(votes)}"
    differing = [vote.voter for vote in votes if names[0] in vote.outputs]
    who = f": {listed(differing)} differ" if differing[1:] else ""
    return f"no two runtimes agree on {listed(names)}{who}{_abstentions(votes)}"


def _abstentions(votes: Sequence[Vote]) -> str:
    reasons = "; ".join(f"{vote.voter} {vote.abstention}" for vote in votes if vote.abstention)
    return f" ({reasons})" if reasons else ""


def _last_words(message: str) -> str:
    """Keep the end of a long error, in whole words, since frameworks put the cause last."""
    line = " ".join(message.split())
    if len(line) <= LONGEST_CAUSE:
        return line
    end = line[-LONGEST_CAUSE - 1 :]
    return f"... {end.partition(' ')[2] or end}"
