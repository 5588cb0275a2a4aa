"""What a cure costs in latency."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from harness.domain.investigation import Cost
from harness.domain.outcome import job_for
from harness.domain.plan import Cell
from harness.errors import Unavailable
from harness.investigate.bench import Bench

ROUNDS = 4
LEAST_RATIO, LEAST_MS = 1.1, 0.005


def measure_costs(
    bench: Bench, cured: Sequence[Cell], baseline: tuple[str, Cell] | None
) -> list[Cost | None]:
    """In turns of fresh processes, since one process differs from the next more than its samples do."""
    cells = [*cured, *([baseline[1]] if baseline else [])]
    rounds = [[_median_ms(bench, cell) for cell in cells] for _ in range(ROUNDS)]
    medians = [[each for each in column if each is not None] for column in zip(*rounds, strict=True)]
    usual = medians[-1] if baseline else []
    costs: list[Cost | None] = []
    for own in medians[: len(cured)]:
        if not own or not usual or baseline is None:
            costs.append(Cost(median_ms=median(own)) if own else None)
            continue
        is_apart = min(own) > max(usual) or max(own) < min(usual)
        is_apart = is_apart and abs(median(own) - median(usual)) >= LEAST_MS
        ratio = median(own) / median(usual)
        is_clear = is_apart and min(len(own), len(usual)) == ROUNDS and max(ratio, 1 / ratio) >= LEAST_RATIO
        costs.append(
            Cost(median_ms=median(own), baseline=baseline[0], baseline_ms=median(usual), is_clear=is_clear)
        )
    return costs


def _median_ms(bench: Bench, cell: Cell) -> float | None:
    try:
        station = bench.lab.station(cell.environment)
        with bench.lab.quiet.hold(alone=True):
            outcome = station.run_now(job_for(bench.subject.case, cell.device, cell.settings, "time"))
    except Unavailable:
        return None
    outcome.discard()
    return median(outcome.samples_ms) if outcome.samples_ms else None
