"""Summarises a run of many cases, with counts for each release and the cases that changed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from harness import versions
from harness.domain.results import CellResult, Run
from harness.domain.status import FAILURES, STATUSES, UNTESTABLE, Status
from harness.report.findings import across_machines, doubts, fixed_known_sentences, internal_errors
from harness.report.grid import Grid
from harness.report.machine_labels import MachineLabels
from harness.report.pivot import pivot
from harness.report.speed import factor
from harness.report.text import counted, one_line, sentence, shortened

MAX_TABLES = 12
MAX_ROWS = 200
MAX_REASONS = 5
Row = list[str]


class _CountKey(NamedTuple):
    where: str
    version: str
    status: Status


def is_large(run: Run) -> bool:
    """Return whether the run has too many cases to print a table for each."""
    # The cells are counted because the header lacks any case that could not be read.
    seen = set()
    for cell in run.cells:
        seen.add(cell.case)
        if len(seen) > MAX_TABLES:
            return True
    return False


def summarise(run: Run) -> tuple[list[Grid], list[str]]:
    """Return the summary's tables and sentences. Only one case's cells are in memory at a time."""
    counts = Counter[_CountKey]()
    changed, failing, reasons = _Listing(_breaks_first), _Listing(), Counter[tuple[str, str]]()
    labels = MachineLabels(run)

    def column(cell: CellResult) -> str:
        config = [] if cell.config == "default" else [labels.config(cell)]
        return " ".join(filter(None, [cell.block, labels.device(cell), *config, labels.build(cell)]))

    unclear, cases, speeds = 0, 0, _Listing()
    for _, cells in groupby(run.cells, lambda cell: cell.case):
        series: dict[str, list[CellResult]] = defaultdict(list)
        for cell in sorted(cells, key=lambda cell: versions.sort_key(cell.version)):
            where = column(cell)
            series[where].append(cell)
            counts[_CountKey(where, cell.version or cell.requested, cell.status)] += 1
            speed = cell.latency.versus_previous if cell.latency else None
            unclear += speed is not None and speed.verdict == "unclear"
            if cell.status in UNTESTABLE:
                reasons[cell.status, shortened((cell.message or "").partition("\n")[0], 160)] += 1
        cases += 1
        speeds.add(list(_speeds(series)))
        for where, members in series.items():
            judged = [cell for cell in members if cell.status not in UNTESTABLE]
            changed.add(rows := list(_changes(judged, where)))
            if not rows and judged and judged[-1].status in FAILURES:
                failing.add([_failure(judged[-1], where)])
    is_one_release = len({key.where for key in counts}) == len({(key.where, key.version) for key in counts})
    grids = [
        _by_release(cases, counts),
        changed.grid("Changed between releases", ["case", "where", "before", "after", "was", "now"]),
        speeds.grid("Slower or faster", ["case", "where", "version", "is", "than"]),
        failing.grid(
            "Failing" + ("" if is_one_release else " in every release"), ["case", "where", "status", ""]
        ),
    ]
    sentences = [] if is_one_release or changed.count else ["No case changed its status between releases."]
    if unclear:
        sentences.append(
            f"In {counted(unclear, 'comparison')} of speed, the time budget ended with no clear result."
        )
    for (status, reason), count in reasons.most_common(MAX_REASONS):
        sentences.append(
            sentence(f"{counted(count, 'cell')} {'is' if count == 1 else 'are'} {status}: {reason}")
        )
    return [grid for grid in grids if grid.rows], [
        *sentences,
        *doubts(run.cells),
        *internal_errors(run.cells),
        *across_machines(run, labels),
        *fixed_known_sentences(run),
    ]


class _Listing:
    """Counts all the rows that it is given, and keeps only those that rank first."""

    def __init__(self, rank: Callable[[Row], tuple[bool, ...]] = lambda row: ()) -> None:
        self._rank = rank
        self.rows: list[Row] = []
        self.count = 0

    def add(self, rows: list[Row]) -> None:
        self.count += len(rows)
        if rows:
            self.rows = sorted([*self.rows, *(list(map(one_line, row)) for row in rows)], key=self._rank)[
                :MAX_ROWS
            ]

    def grid(self, title: str, headers: Row) -> Grid:
        captions = (
            [f"These are the first {MAX_ROWS}. The JSON and CSV have them all."]
            if self.count > MAX_ROWS
            else []
        )
        return Grid(f"{title} ({self.count})", captions, headers, self.rows)


def _by_release(cases: int, counts: Counter[_CountKey]) -> Grid:
    """Return the table that counts each status in each release."""
    statuses = [status for status in STATUSES if any(key.status == status for key in counts)]
    keys = sorted(counts, key=lambda key: (key.where, versions.sort_key(key.version)))
    table = pivot(keys, lambda key: (key.where, key.version), lambda key: key.status, statuses)
    rows = [
        [*map(one_line, heading), *(str(sum(counts[key] for key in column)) for column in columns)]
        for heading, columns in table.items()
    ]
    return Grid(f"{counted(cases, 'case')}, by release", [], ["where", "version", *statuses], rows)


def _breaks_first(row: Row) -> tuple[bool, ...]:
    """Rank the cases that broke first, and those that gained support last."""
    *_, was, now = row
    return was != "pass", now == "pass", was == "unsupported"


def _changes(judged: list[CellResult], where: str) -> Iterator[Row]:
    for before, after in pairwise(judged):
        if before.status != after.status:
            yield [
                after.case,
                where,
                str(before.version),
                str(after.version),
                before.status,
                _status(after),
            ]


def _speeds(series: dict[str, list[CellResult]]) -> Iterator[Row]:
    cells = [(where, cell) for where, members in series.items() for cell in members]
    releases = {cell.id: str(cell.version) for _, cell in cells}
    for where, cell in cells:
        previous, cpu = (
            (cell.latency.versus_previous, cell.latency.versus_cpu) if cell.latency else (None, None)
        )
        lead = [cell.case, where, str(cell.version)]
        if previous and previous.is_change:
            yield [*lead, factor(previous), releases.get(previous.against, previous.against)]
        if cpu and cpu.verdict == "slower":
            yield [*lead, factor(cpu), "the CPU"]


def _status(cell: CellResult) -> str:
    return cell.status + (" (known)" if cell.known else "")


def _failure(cell: CellResult, where: str) -> Row:
    return [cell.case, where, _status(cell), shortened(cell.message or "", 70)]
