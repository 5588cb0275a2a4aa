"""Describes in sentences what failed and where. They speak only of the releases that were tested."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from harness import versions
from harness.domain.results import CellResult, FixedKnown, Run
from harness.domain.status import FAILURES, INCONCLUSIVE, STATUSES
from harness.report.factors import factor_findings
from harness.report.machine_labels import MachineLabels
from harness.report.references import reference_findings
from harness.report.speed import speed_findings
from harness.report.text import counted, joined, one_line, releases_named, sentence, shortened

MAX_OF_A_KIND = 20
MAX_NODES = 5
MESSAGE_LIMIT = 240
VERBS = {
    "mismatch": "is wrong",
    "flaky": "is right in some runs and wrong in others",
    "error": "raises",
    "crash": "crashes",
    "timeout": "hangs",
    "fallback": "falls back to the CPU",
}


def findings(run: Run) -> list[str]:
    """Return the sentences that go below a run's tables, with unexpected failures first."""
    labels = MachineLabels(run)
    failures = sorted(_failures(run.cells, labels), key=lambda found: found[0])
    kinds = (
        internal_errors(run.cells),
        doubts(run.cells),
        [text for _, text in failures],
        list(factor_findings(run, labels)),
        list(reference_findings(run)),
        list(_inconclusive(run.cells, labels)),
        list(_ignored_flags(run.cells, labels)),
        list(_device_notes(run.cells, labels)),
        list(_pictures(run.cells)),
    )
    sentences = []
    for kind in kinds:
        sentences += kind[:MAX_OF_A_KIND]
        if len(kind) > MAX_OF_A_KIND:
            sentences.append(f"There are {len(kind) - MAX_OF_A_KIND} more like these in the JSON and CSV.")
    return [*map(one_line, sentences), *speed_findings(run.cells), *fixed_known_sentences(run)]


def across_machines(run: Run, labels: MachineLabels) -> list[str]:
    """Return the sentences about failures that occur on only some machines."""
    found = factor_findings(run, labels) if labels.are_several else ()
    return list(map(one_line, islice(found, MAX_OF_A_KIND)))


def fixed_known_sentences(run: Run) -> list[str]:
    """Return a sentence for each `known` entry that is no longer needed."""
    return list(map(fixed_sentence, run.header.fixed_known))


def fixed_sentence(entry: FixedKnown) -> str:
    """Say that a `known` entry can be deleted, and why."""
    reason = f" ({entry.reason})" if entry.reason else ""
    few = {0: "the matrix no longer has a cell that it matches", 1: "its cell passes"}
    cells = few.get(entry.cells, f"all {entry.cells} of its cells pass")
    return one_line(f"Fixed: the `known` entry at {entry.where}{reason} can be deleted, since {cells}.")


def tally(run: Run) -> str:
    """Count the cells by status, and say whether the run failed and how much of it went unchecked."""
    counts = Counter(cell.status for cell in run.cells)
    listing = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
    total = counted(len(run.cells), "cell") + (f": {listing}." if listing else ".")
    if run.header.finished is None:
        planned = len(run.header.planned)
        return f"{total} This run of {counted(planned, 'cell')} did not finish; `run --resume` continues it."
    unchecked = sum(counts[status] for status in INCONCLUSIVE)
    failing = Counter(cell.internal_error for cell in run.cells if run.is_unexpected(cell))
    parts = [total]
    if failing[True]:
        parts.append(f"infermatrix itself failed in {counted(failing[True], 'cell')}.")
    if failing[False]:
        parts.append(f"{counted(failing[False], 'unexpected failure')}.")
    if unchecked == len(run.cells):
        return " ".join([*parts, "No cell could be judged."])
    if not failing:
        is_known = any(cell.known and cell.status in FAILURES for cell in run.cells)
        clean = "No checked cell failed." if unchecked else "Nothing failed."
        parts.append("Every failure is known." if is_known else clean)
    if unchecked:
        parts.append(
            f"{unchecked} of {len(run.cells)} cells {'was' if unchecked == 1 else 'were'} not checked."
        )
    return " ".join(parts)


def internal_errors(cells: Sequence[CellResult]) -> list[str]:
    """Return a sentence that owns up to any fault in infermatrix itself, and points to its traceback."""
    broken = [cell for cell in cells if cell.internal_error]
    if not broken:
        return []
    cause = shortened((broken[0].message or "").partition("\n")[0], 2 * MESSAGE_LIMIT)
    return [
        f"{counted(len(broken), 'cell')} hit a fault in infermatrix, not in any release. "
        f"{sentence(f'In {broken[0].id}, {cause}')} Its log is in {broken[0].folder}."
    ]


def doubts(cells: Sequence[CellResult]) -> list[str]:
    """Return a sentence for each case whose model or expected values are the likely fault."""
    groups: dict[str, list[CellResult]] = defaultdict(list)
    for cell in cells:
        if cell.doubt:
            groups[cell.case].append(cell)
    return [
        f"{case} differs from its expected values in {counted(len(group), 'cell')}: "
        f"{sentence(shortened(group[0].message or '', MESSAGE_LIMIT))} "
        f"{sentence(f'No release is blamed, because {group[0].doubt}')}"
        for case, group in groups.items()
    ]


def _failures(cells: Sequence[CellResult], labels: MachineLabels) -> Iterator[tuple[bool, str]]:
    """For each stretch of releases that fail alike, yield whether it is known and its description."""

    def machine_and_case(cell: CellResult) -> tuple[str, ...]:
        return (cell.case, cell.block, *labels.of(cell), labels.build(cell))

    def series_of(cell: CellResult) -> tuple[str, ...]:
        return (*cell.series, *machine_and_case(cell), labels.config(cell))

    series: dict[tuple[str, ...], list[CellResult]] = defaultdict(list)
    passing: dict[tuple[str, ...], list[CellResult]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: (cell.case, cell.block, versions.sort_key(cell.version))):
        if cell.status not in INCONCLUSIVE:
            series[series_of(cell)].append(cell)
        if cell.status == "pass":
            passing[machine_and_case(cell)].append(cell)
    # If a release ran in several builds, no single series shows which of its neighbours pass.
    has_several_builds = {cell.series for cell in cells if labels.build(cell)}
    for key in dict.fromkeys(map(series_of, cells)):
        alike = groupby(series[key], lambda cell: (cell.status, cell.known, bool(cell.doubt)))
        stretches = [list(group) for _, group in alike]
        for position, stretch in enumerate(stretches):
            if stretch[0].status in FAILURES and not stretch[0].doubt:
                neighbours = _neighbours(stretches[:position], stretches[position + 1 :], len(stretch))
                parts = (
                    _what(stretch, labels),
                    "" if stretch[0].series in has_several_builds else neighbours,
                    _passing_alternatives(stretch, passing[machine_and_case(stretch[0])], labels),
                    _known(stretch[0]),
                )
                yield stretch[0].known, " ".join(filter(None, parts))


def _releases(cells: Sequence[CellResult]) -> str:
    return releases_named(sorted({cell.version or cell.requested for cell in cells}, key=versions.sort_key))


def _what(stretch: Sequence[CellResult], labels: MachineLabels) -> str:
    """Say which case fails in which releases, and how."""
    first = stretch[0]
    build, config = labels.build(first), labels.config(first)
    where = f"{first.block} {_releases(stretch)}{build and f' ({build})'}, on {labels.device(first)}"
    where += "" if config == "default" else f" with config {config}"
    if first.status == "fallback":
        return f"{first.case} {VERBS['fallback']} in {where}."
    changes = any((cell.symptoms, cell.stage) != (first.symptoms, first.stage) for cell in stretch)
    lead = f"in {first.version}, " if changes else ""
    message = shortened(first.message or "", MESSAGE_LIMIT)
    return sentence(f"{first.case} {VERBS[first.status]} in {where}: {lead}{message}")


def _neighbours(earlier: Sequence[list[CellResult]], later: Sequence[list[CellResult]], length: int) -> str:
    """Name the nearest releases before and after a failing stretch that pass."""
    before = next((stretch[-1].version for stretch in reversed(earlier) if stretch[0].status == "pass"), None)
    after = next((stretch[0].version for stretch in later if stretch[0].status == "pass"), None)
    if before and after:
        return f"It passes in {before}, and again in {after}."
    if before:
        return f"It passes in {before}, but in no later release that was tested."
    if after:
        return f"It passes in {after}."
    return "It passes in none of the releases that were tested." if length > 1 and not later else ""


def _passing_alternatives(
    stretch: Sequence[CellResult], passing: Sequence[CellResult], labels: MachineLabels
) -> str:
    """Name the other configs and devices of the same machine that pass in all of these releases."""
    first, needed = stretch[0], {cell.version for cell in stretch}
    passes: dict[tuple[str, str], set[str | None]] = defaultdict(set)
    for cell in passing:
        passes[cell.device, labels.config(cell)].add(cell.version)
    whole = [key for key, found in passes.items() if needed <= found]
    ways = [f"with config {config}" for device, config in whole if device == first.device]
    ways += [
        f"on {device}"
        for device, config in whole
        if config == labels.config(first) and first.status != "fallback"
    ]
    verb = "passes" if len(needed) == 1 else "pass"
    return f"{_releases(stretch)} {verb} {', and '.join(ways)}." if ways else ""


def _known(cell: CellResult) -> str:
    if not cell.known:
        return ""
    return sentence(f"Known: {cell.known_reason}") if cell.known_reason else "This is a known failure."


def _inconclusive(cells: Sequence[CellResult], labels: MachineLabels) -> Iterator[str]:
    """Yield a sentence for each group of cells that got no verdict for the same reason."""
    groups: dict[tuple[str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        if cell.status in INCONCLUSIVE and not cell.internal_error:
            groups[cell.status, _reason(cell)].append(cell)
    for (status, reason), group in groups.items():
        blocks = list(dict.fromkeys(cell.block for cell in group))
        names_releases = (
            len(blocks) == 1 and group[0].stage != "device" and group[0].requested != versions.INSTALLED
        )
        which = joined(blocks) + (f" {_releases(group)}" if names_releases else "")
        devices = joined(list(dict.fromkeys(map(labels.device, group))))
        verb = "is" if len(group) == 1 else "are"
        yield sentence(f"{counted(len(group), 'cell')} of {which} on {devices} {verb} {status}: {reason}")


def _reason(cell: CellResult) -> str:
    message = cell.message or ""
    if cell.status == "unjudged":
        return f"in {cell.case}, {shortened(message, MESSAGE_LIMIT)}"
    if cell.status == "unavailable":
        return shortened(message.partition("\n")[0], 2 * MESSAGE_LIMIT)
    return shortened(message, MESSAGE_LIMIT)


def _ignored_flags(cells: Sequence[CellResult], labels: MachineLabels) -> Iterator[str]:
    groups: dict[tuple[str, str, str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        for flag in cell.flags:
            if flag.state == "ignored":
                setting = f"{flag.key}: {flag.requested}"
                groups[cell.block, labels.device(cell), setting, str(flag.actual)].append(cell)
    for (block, device, setting, actual), group in groups.items():
        found = "" if actual == "None" else f" (found: {actual})"
        yield f"'{setting}' did not take effect in {block} {_releases(group)}, on {device}{found}."


def _device_notes(cells: Sequence[CellResult], labels: MachineLabels) -> Iterator[str]:
    """Yield the frameworks' warnings, and notes on cells that may not have run wholly on their device."""
    groups: dict[tuple[str, str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        notes = list(cell.warnings)
        if cell.model_format == "script" and cell.runs and cell.placement == "unproved":
            notes.append(
                f"the device could not be proved: {cell.case} is a script, and may have run on the CPU"
            )
        if cell.placement == "partial" and cell.cpu_nodes:
            listing = ", ".join(cell.cpu_nodes[:MAX_NODES]) + (", ..." if cell.cpu_nodes[MAX_NODES:] else "")
            notes.append(f"{counted(len(cell.cpu_nodes), 'node')} of {cell.case} ran on the CPU: {listing}")
        for note in notes:
            groups[cell.block, labels.device(cell), note].append(cell)
    for (block, device, note), group in groups.items():
        yield sentence(f"In {block} {_releases(group)}, on {device}, {note}")


def _pictures(cells: Sequence[CellResult]) -> Iterator[str]:
    drawn = [
        (cell, name)
        for cell in cells
        if not cell.known
        for output in cell.outputs
        for name in output.pictures
    ]
    if drawn:
        cell, name = min(drawn, key=lambda each: each[1].startswith("difference"))
        yield f"The results folder has pictures of the differences, such as {cell.folder}/{name}"
