"""A run of many cases: a count for each release, and then the cases that changed between releases."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from harness import versions
from harness.domain.results import CellResult, Run
from harness.domain.status import FAILURES, STATUSES, UNTESTABLE
from harness.report.findings import across_machines, outlived
from harness.report.grid import Grid
from harness.report.speed import factor
from harness.report.text import counted, one_line, sentence, shortened

MOST_TABLES = 12
MOST_ROWS = 200
MOST_REASONS = 5
Row = list[str]


def is_large(run: Run) -> bool:
    return len(run.header.cases) > MOST_TABLES


def summarise(run: Run) -> tuple[list[Grid], list[str]]:
    """In one pass, holding the cells of one case at a time."""
    counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    changed, failing, reasons = _Listing(), _Listing(), Counter[tuple[str, str]]()
    unclear = 0
    for _, cells in groupby(run.cells, lambda cell: cell.case):
        series: dict[tuple[str, ...], list[CellResult]] = defaultdict(list)
        for cell in sorted(cells, key=lambda cell: versions.sort_key(cell.version)):
            series[cell.series].append(cell)
            counts[_column(cell), cell.version or cell.requested][cell.status] += 1
            speed = cell.latency.versus_previous if cell.latency else None
            unclear += speed is not None and speed.verdict == "unclear"
            if cell.status in UNTESTABLE:
                reasons[cell.status, shortened((cell.message or "").partition("\n")[0], 160)] += 1
        for members in series.values():
            judged = [cell for cell in members if cell.status not in UNTESTABLE]
            changed.add(rows := list(_changes(judged)))
            if not rows and judged and judged[-1].status in FAILURES:
                failing.add([_failure(judged[-1])])
    is_one_release = len({column for column, _ in counts}) == len(counts)
    grids = [
        _by_release(run, counts),
        changed.grid("Changed between releases", ["case", "where", "before", "after", "was", "now"]),
        failing.grid(
            "Failing" + ("" if is_one_release else " in every release"), ["case", "where", "status", ""]
        ),
    ]
    sentences = [] if is_one_release or changed.count else ["No case changed between releases."]
    if unclear:
        sentences.append(
            f"In {counted(unclear, 'comparison')} of speed, the time budget ended before an answer."
        )
    for (status, reason), count in reasons.most_common(MOST_REASONS):
        sentences.append(
            sentence(f"{counted(count, 'cell')} {'is' if count == 1 else 'are'} {status}: {reason}")
        )
    return [grid for grid in grids if grid.rows], [*sentences, *across_machines(run), *outlived(run)]


class _Listing:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.count = 0

    def add(self, rows: list[Row]) -> None:
        self.count += len(rows)
        self.rows += [list(map(one_line, row)) for row in rows[: MOST_ROWS - len(self.rows)]]

    def grid(self, title: str, headers: Row) -> Grid:
        captions = [f"The first {MOST_ROWS}. The JSON and CSV have all."] if self.count > MOST_ROWS else []
        return Grid(f"{title} ({self.count})", captions, headers, self.rows)


def _column(cell: CellResult) -> str:
    config = [] if cell.config == "default" else [cell.config]
    machine = [f"({cell.hardware or cell.host}, {cell.machine})"] if cell.machine else []
    return " ".join([cell.block, cell.device, *config, *machine])


def _by_release(run: Run, counts: dict[tuple[str, ...], Counter[str]]) -> Grid:
    statuses = [status for status in STATUSES if any(each[status] for each in counts.values())]
    rows = [
        [*map(one_line, key), *(str(counts[key][status]) for status in statuses)]
        for key in sorted(counts, key=lambda key: (key[0], versions.sort_key(key[1])))
    ]
    return Grid(
        f"{counted(len(run.header.cases), 'case')}, by release", [], ["where", "version", *statuses], rows
    )


def _changes(judged: list[CellResult]) -> Iterator[Row]:
    for before, after in pairwise(judged):
        speed = after.latency.versus_previous if after.latency else None
        lead = [after.case, _column(after), before.version or "", after.version or "", before.status]
        if before.status != after.status:
            yield [*lead, _status(after)]
        elif speed and speed.verdict in ("slower", "faster"):
            yield [*lead, factor(speed)]


def _status(cell: CellResult) -> str:
    return cell.status + (" (known)" if cell.known else "")


def _failure(cell: CellResult) -> Row:
    return [cell.case, _column(cell), _status(cell), shortened(cell.message or "", 70)]
