"""What a diagnosis found, in sentences for the user and for the maintainers alike."""

from __future__ import annotations

from collections import Counter

from harness.domain.investigation import Attempt, Cost, Diagnosis, Pairing
from harness.report.findings import MESSAGE_LIMIT, VERBS
from harness.report.text import counted, joined, milliseconds, sentence, shortened

MOST_OPERATORS = 8


def what_happens(found: Diagnosis, quoting: bool = True) -> list[str]:
    cell = found.cell
    where = f"{cell.package} {found.version or cell.requested}, on {cell.device}"
    message = f": {shortened(cell.message or '', 2 * MESSAGE_LIMIT)}" if quoting else ""
    if found.status == "pass":
        return [f"Nothing to diagnose: the model is right in {where}, in every process tried."]
    if found.reproducer is None:
        return [sentence(f"There is no fault to diagnose: the cell for {where} is {found.status}{message}")]
    stage = f" at {cell.stage}" if cell.stage else ""
    parts = [
        sentence(f"The model {VERBS.get(found.status, f'is {found.status}')}{stage} in {where}{message}")
    ]
    if named := [symptom for symptom in found.symptoms if symptom != "values"]:
        parts.append(f"Symptoms: {', '.join(named)}.")
    if found.on_cpu is not None:
        there = "is right" if found.on_cpu == "pass" else f"gives {found.on_cpu}"
        parts.append(f"On the CPU, the same build {there}.")
    return parts


def workarounds(found: Diagnosis) -> list[str]:
    parts = [
        f"{'It is also cured by' if position else 'The narrowest cure is'} {cure.change}.{_cost(cure.cost)}"
        for position, cure in enumerate(found.cures)
    ]
    if not found.tried_all:
        parts.append("The budget ended before every flag was tried; raise --budget.")
    elif found.tried and not found.cures:
        parts.append(f"No flag cures it in {found.version}. Tried: {'; '.join(found.tried)}.")
    parts += [_false_cure(each, found) for each in found.false_cures]
    return parts + [_pairing(pair) for pair in found.pairs]


def reduction(found: Diagnosis) -> list[str]:
    reduced = found.reduced
    if reduced is None:
        return [sentence(f"The model was not reduced: {found.not_reduced}")]
    counts = Counter(reduced.operators)
    names = [name if count == 1 else f"{count} {name}" for name, count in counts.items()]
    listing = joined(names) if len(names) <= MOST_OPERATORS else ", ".join([*names[:MOST_OPERATORS], "..."])
    if reduced.nodes < reduced.original_nodes:
        parts = [f"Reduced from {reduced.original_nodes} nodes to {reduced.nodes}: {listing}."]
    else:
        parts = [f"The failure needs the graph's {counted(reduced.nodes, 'node')}: {listing}."]
    if not reduced.is_minimal:
        parts = [f"{reduced.nodes} of its {counted(reduced.original_nodes, 'node')} are left: {listing}."]
        parts.append("Fewer may do: the budget ended, or a smaller part did not fail reliably.")
    return [*parts, sentence(f"Reference for its expected values: {reduced.reference}")]


def script_checks(found: Diagnosis) -> list[str]:
    results = [
        ("could not be run" if check.exit_status is None else f"exits {check.exit_status}")
        + (" with --workaround" if check.with_workaround else f" on {check.version}")
        + ("" if check.exit_status in (check.wanted, None) else f" (and should exit {check.wanted})")
        for check in found.script_checks
    ]
    return [f"As tried, repro.py {joined(results)}."] if results else []


def notes(found: Diagnosis) -> list[str]:
    return [
        sentence(note if note.startswith("repro.py") else note[0].upper() + note[1:]) for note in found.notes
    ]


def _cost(cost: Cost | None) -> str:
    if cost is None:
        return ""
    own = f" Latency: {milliseconds(cost.median_ms)} ms"
    if cost.baseline_ms is None:
        return f"{own}."
    verdict = f"{cost.speed.ratio:.2f} times as long" if cost.speed and cost.is_clear else "no clear cost"
    return f"{own}, against {milliseconds(cost.baseline_ms)} ms {cost.baseline} ({verdict})."


def _false_cure(attempt: Attempt, found: Diagnosis) -> str:
    effect = "changes the values, which are still wrong"
    if found.status not in ("mismatch", "flaky"):
        effect = "lets it run, but the values are wrong"
    return sentence(
        f"Not a cure: {attempt.change} {effect}: {shortened(attempt.message or '', MESSAGE_LIMIT)}"
    )


def _pairing(pair: Pairing) -> str:
    if pair.status == pair.without == "pass":
        return f"{pair.version} is right both with and without {pair.change}, so there it is not needed."
    if pair.status == "pass":
        return f"{pair.version} is right with {pair.change}, and needs it: without, it gives {pair.without}."
    if pair.without == "pass":
        return f"{pair.version} is right only without {pair.change}: with it, it gives {pair.status}."
    return f"In {pair.version}, {pair.change} is no cure: it gives {pair.status}."
