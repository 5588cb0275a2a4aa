"""Describes a diagnosis in sentences, which serve both the terminal and the report for the maintainers."""

from __future__ import annotations

from collections import Counter

from harness.domain.investigation import Attempt, Cost, Diagnosis, Pairing
from harness.domain.symptoms import specific_symptoms
from harness.report.findings import MESSAGE_LIMIT, VERBS
from harness.report.text import capitalised, counted, joined, milliseconds, sentence, shortened

MAX_OPERATORS = 8


def what_happens(found: Diagnosis, quoting: bool = True) -> list[str]:
    """Describe the failure. With `quoting`, include the cell's own message."""
    cell = found.cell
    where = f"{cell.package} {found.version or cell.requested}, on {cell.device}"
    message = f": {shortened(cell.message or '', 2 * MESSAGE_LIMIT)}" if quoting else ""
    if found.status == "pass":
        return [f"There is nothing to diagnose: the model passed every time in {where}."]
    if found.internal_error and cell.internal_error:
        return []
    if cell.doubt:
        return [
            sentence(f"The model differs from the expected values in {where}{message}"),
            sentence(capitalised(cell.doubt)),
            "No report was written for the framework's maintainers.",
        ]
    if found.reproducer is None and found.not_reduced is None:
        return [sentence(f"There is no fault to diagnose: the cell for {where} is {found.status}{message}")]
    stage = f" at {cell.stage}" if cell.stage else ""
    parts = [
        sentence(f"The model {VERBS.get(found.status, f'is {found.status}')}{stage} in {where}{message}")
    ]
    if named := specific_symptoms(found.symptoms):
        parts.append(f"The {'symptoms are' if named[1:] else 'symptom is'} {joined(named)}.")
    if found.on_cpu is not None:
        there = "passes" if found.on_cpu == "pass" else f"has the status {found.on_cpu}"
        parts.append(f"On the CPU, the same build {there}.")
    return parts


def workarounds(found: Diagnosis) -> list[str]:
    """Describe the configs that avoid the failure, those that only seem to, and their effect on newer
    releases.
    """
    parts = [
        f"{'Another' if position else 'The smallest'} workaround is {each.change}.{_cost(each.cost)}"
        for position, each in enumerate(found.cures)
    ]
    if not found.tried_all:
        parts.append("The budget ended before every flag was tried; raise --budget.")
    elif found.tried and not found.cures:
        parts.append(
            f"No flag avoids the failure in {found.version}. These were tried: {'; '.join(found.tried)}."
        )
    parts += [_false_workaround(each, found) for each in found.false_cures]
    return parts + [_pairing(pair) for pair in found.pairs]


def reduction(found: Diagnosis) -> list[str]:
    """Say how far the model was reduced."""
    reduced = found.reduced
    if reduced is None:
        return [sentence(f"The model was not reduced: {found.not_reduced}")]
    counts = Counter(reduced.operators)
    names = [name if count == 1 else f"{count} {name}" for name, count in counts.items()]
    listing = joined(names) if len(names) <= MAX_OPERATORS else ", ".join([*names[:MAX_OPERATORS], "..."])
    if reduced.nodes < reduced.original_nodes:
        parts = [f"The model was reduced from {reduced.original_nodes} nodes to {reduced.nodes}: {listing}."]
    else:
        parts = [f"The failure needs the graph's {counted(reduced.nodes, 'node')}: {listing}."]
    if not reduced.is_minimal:
        parts = [f"{reduced.nodes} of its {counted(reduced.original_nodes, 'node')} are left: {listing}."]
        parts.append("Fewer nodes may be enough: the budget ended, or a smaller part did not fail reliably.")
    return [*parts, sentence(f"Its expected values have their own reference ({reduced.reference})")]


def script_checks(found: Diagnosis) -> list[str]:
    """Say how repro.py exited in each trial run."""
    results = [
        ("could not be run" if check.exit_status is None else f"exits {check.exit_status}")
        + (" with --workaround" if check.with_workaround else f" on {check.version}")
        + ("" if check.exit_status in (check.wanted, None) else f" (but should exit {check.wanted})")
        for check in found.script_checks
    ]
    return [f"In trial runs, repro.py {joined(results)}."] if results else []


def notes(found: Diagnosis) -> list[str]:
    """Return the diagnosis's notes as sentences."""
    return [sentence(capitalised(note)) for note in found.notes]


def _cost(cost: Cost | None) -> str:
    if cost is None:
        return ""
    own = f" With it, the model takes {milliseconds(cost.median_ms)} ms"
    if cost.baseline_ms is None:
        return f"{own}."
    verdict = f"{cost.speed.ratio:.2f} times as long" if cost.speed and cost.is_clear else "no clear cost"
    return f"{own}, against {milliseconds(cost.baseline_ms)} ms {cost.baseline} ({verdict})."


def _false_workaround(attempt: Attempt, found: Diagnosis) -> str:
    effect = "changes the values, they are still wrong"
    if found.status not in ("mismatch", "flaky"):
        effect = "lets the model run, its values are wrong"
    message = shortened(attempt.message or "", MESSAGE_LIMIT)
    return sentence(f"Although {attempt.change} {effect}: {message}")


def _pairing(pair: Pairing) -> str:
    if pair.status == pair.without == "pass":
        return f"{pair.version} passes with or without {pair.change}, so it needs no workaround."
    if pair.status == "pass":
        return f"{pair.version} passes only with {pair.change}. Without it, the status is {pair.without}."
    if pair.without == "pass":
        return f"{pair.version} passes only without {pair.change}. With it, the status is {pair.status}."
    return f"In {pair.version}, {pair.change} does not help: the status is {pair.status}."
