"""A few plain sentences on what broke where. They speak only of the releases that were tested."""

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

MOST_OF_A_KIND = 20
MOST_NODES = 5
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
    places = MachineLabels(run)
    failures = sorted(_failures(run.cells, places), key=lambda found: found[0])
    kinds = (
        [text for _, text in failures],
        list(factor_findings(run, places)),
        list(reference_findings(run)),
        list(_inconclusive(run.cells, places)),
        list(_ignored_flags(run.cells, places)),
        list(_card_notes(run.cells, places)),
        list(_pictures(run.cells)),
    )
    sentences = []
    for kind in kinds:
        sentences += kind[:MOST_OF_A_KIND]
        if len(kind) > MOST_OF_A_KIND:
            sentences.append(f"There are {len(kind) - MOST_OF_A_KIND} more like these in the JSON and CSV.")
    return [*map(one_line, sentences), *speed_findings(run.cells), *outlived(run)]


def across_machines(run: Run, places: MachineLabels) -> list[str]:
    found = factor_findings(run, places) if places.are_several else ()
    return list(map(one_line, islice(found, MOST_OF_A_KIND)))


def outlived(run: Run) -> list[str]:
    return list(map(fixed_sentence, run.header.fixed_known))


def fixed_sentence(entry: FixedKnown) -> str:
    reason = f" ({entry.reason})" if entry.reason else ""
    few = {0: "the matrix no longer has a cell that it matches", 1: "its cell passes"}
    cells = few.get(entry.cells, f"all {entry.cells} of its cells pass")
    return one_line(f"Fixed: the `known` entry at {entry.where}{reason} can be deleted, since {cells}.")


def tally(run: Run) -> str:
    counts = Counter(cell.status for cell in run.cells)
    listing = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
    total = counted(len(run.cells), "cell") + (f": {listing}." if listing else ".")
    if run.header.finished is None:
        planned = len(run.header.planned)
        return f"{total} This run of {counted(planned, 'cell')} did not finish; `run --resume` takes it up."
    if unexpected := sum(map(run.is_unexpected, run.cells)):
        return f"{total} {counted(unexpected, 'unexpected failure')}."
    if run.nothing_judged:
        return f"{total} No cell could be judged."
    return f"{total} " + (
        "Every failure is known." if any(cell.known for cell in run.cells) else "Nothing failed."
    )


def _failures(cells: Sequence[CellResult], places: MachineLabels) -> Iterator[tuple[bool, str]]:
    """Whether it is known, and the sentence, for each stretch of releases that fail alike."""

    def home(cell: CellResult) -> tuple[str, ...]:
        return (cell.case, cell.block, *places.of(cell), places.build(cell))

    def series_of(cell: CellResult) -> tuple[str, ...]:
        return (*cell.series, *home(cell), places.config(cell))

    series: dict[tuple[str, ...], list[CellResult]] = defaultdict(list)
    passing: dict[tuple[str, ...], list[CellResult]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: (cell.case, cell.block, versions.sort_key(cell.version))):
        if cell.status not in INCONCLUSIVE:
            series[series_of(cell)].append(cell)
        if cell.status == "pass":
            passing[home(cell)].append(cell)
    # Where a release ran in several builds, no one series holds all that was tested.
    forked = {cell.series for cell in cells if places.build(cell)}
    for key in dict.fromkeys(map(series_of, cells)):
        stretches = [list(group) for _, group in groupby(series[key], lambda cell: (cell.status, cell.known))]
        for position, stretch in enumerate(stretches):
            if stretch[0].status in FAILURES:
                neighbours = _neighbours(stretches[:position], stretches[position + 1 :], len(stretch))
                parts = (
                    _what(stretch, places),
                    "" if stretch[0].series in forked else neighbours,
                    _ways_round(stretch, passing[home(stretch[0])], places),
                    _known(stretch[0]),
                )
                yield stretch[0].known, " ".join(filter(None, parts))


def _releases(cells: Sequence[CellResult]) -> str:
    return releases_named(sorted({cell.version or cell.requested for cell in cells}, key=versions.sort_key))


def _what(stretch: Sequence[CellResult], places: MachineLabels) -> str:
    first = stretch[0]
    build, config = places.build(first), places.config(first)
    where = f"{first.block} {_releases(stretch)}{build and f' ({build})'}, on {places.device(first)}"
    where += "" if config == "default" else f" with config {config}"
    if first.status == "fallback":
        return f"{first.case} {VERBS['fallback']} in {where}."
    changes = any((cell.symptoms, cell.stage) != (first.symptoms, first.stage) for cell in stretch)
    lead = f"in {first.version}, " if changes else ""
    message = shortened(first.message or "", MESSAGE_LIMIT)
    return sentence(f"{first.case} {VERBS[first.status]} in {where}: {lead}{message}")


def _neighbours(earlier: Sequence[list[CellResult]], later: Sequence[list[CellResult]], length: int) -> str:
    before = next((stretch[-1].version for stretch in reversed(earlier) if stretch[0].status == "pass"), None)
    after = next((stretch[0].version for stretch in later if stretch[0].status == "pass"), None)
    if before and after:
        return f"It was right in {before}, and is right again in {after}."
    if before:
        return f"It was right in {before}, and no later release that was tested is."
    if after:
        return f"It is right in {after}."
    return "No release that was tested is right." if length > 1 and not later else ""


def _ways_round(stretch: Sequence[CellResult], passing: Sequence[CellResult], places: MachineLabels) -> str:
    """Another config or device of the same machine that passes in every one of these releases."""
    first, needed = stretch[0], {cell.version for cell in stretch}
    passes: dict[tuple[str, str], set[str | None]] = defaultdict(set)
    for cell in passing:
        passes[cell.device, places.config(cell)].add(cell.version)
    whole = [key for key, found in passes.items() if needed <= found]
    ways = [f"with config {config}" for device, config in whole if device == first.device]
    ways += [
        f"on {device}"
        for device, config in whole
        if config == places.config(first) and first.status != "fallback"
    ]
    return f"There it passes {joined(ways)}." if ways else ""


def _known(cell: CellResult) -> str:
    if not cell.known:
        return ""
    return sentence(f"Known: {cell.known_reason}") if cell.known_reason else "This is known."


def _inconclusive(cells: Sequence[CellResult], places: MachineLabels) -> Iterator[str]:
    groups: dict[tuple[str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        if cell.status in INCONCLUSIVE:
            groups[cell.status, _reason(cell)].append(cell)
    for (status, reason), group in groups.items():
        blocks = list(dict.fromkeys(cell.block for cell in group))
        names_releases = (
            len(blocks) == 1 and group[0].stage != "device" and group[0].requested != versions.INSTALLED
        )
        which = joined(blocks) + (f" {_releases(group)}" if names_releases else "")
        devices = joined(list(dict.fromkeys(map(places.device, group))))
        verb = "is" if len(group) == 1 else "are"
        yield sentence(f"{counted(len(group), 'cell')} of {which} on {devices} {verb} {status}: {reason}")


def _reason(cell: CellResult) -> str:
    message = cell.message or ""
    if cell.status == "unjudged":
        return f"in {cell.case}, {shortened(message, MESSAGE_LIMIT)}"
    if cell.status == "unavailable":
        return shortened(message.partition("\n")[0], 2 * MESSAGE_LIMIT)
    return shortened(message, MESSAGE_LIMIT)


def _ignored_flags(cells: Sequence[CellResult], places: MachineLabels) -> Iterator[str]:
    groups: dict[tuple[str, str, str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        for flag in cell.flags:
            if flag.state == "ignored":
                setting = f"{flag.key}: {flag.requested}"
                groups[cell.block, places.device(cell), setting, str(flag.actual)].append(cell)
    for (block, device, setting, actual), group in groups.items():
        found = "" if actual == "None" else f" (found: {actual})"
        yield f"'{setting}' did not take effect in {block} {_releases(group)}, on {device}{found}."


def _card_notes(cells: Sequence[CellResult], places: MachineLabels) -> Iterator[str]:
    groups: dict[tuple[str, str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        notes = list(cell.warnings)
        if cell.model_format == "script" and cell.runs and cell.placement == "unproved":
            notes.append(
                f"the device could not be proved: {cell.case} is a script, and may have run on the CPU"
            )
        if cell.placement == "partial" and cell.cpu_nodes:
            listing = ", ".join(cell.cpu_nodes[:MOST_NODES]) + (
                ", ..." if cell.cpu_nodes[MOST_NODES:] else ""
            )
            notes.append(f"{counted(len(cell.cpu_nodes), 'node')} of {cell.case} ran on the CPU: {listing}")
        for note in notes:
            groups[cell.block, places.device(cell), note].append(cell)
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
        yield f"Pictures of what differs are with the results, such as {cell.folder}/{name}"
