"""What a cure costs in latency."""

from __future__ import annotations

from collections.abc import Sequence

from harness.domain.investigation import Cost
from harness.domain.plan import Cell
from harness.engine.benchmark import Benchmark, race
from harness.investigate.bench import Bench
from harness.judge.speed import compare_speed

SECONDS_FOR_A_CELL = 2.5


def measure_costs(
    bench: Bench, cured: Sequence[Cell], baseline: tuple[str, Cell] | None
) -> list[Cost | None]:
    own = [bench.entrant(cell, bench.check(cell, purpose="once")) for cell in cured]
    usual = bench.entrant(baseline[1], bench.check(baseline[1], purpose="once")) if baseline else None
    entrants = [each for each in (*own, usual) if each]
    pairs = [(each, usual) for each in own if each and usual]

    def is_open(cure: Benchmark, other: Benchmark) -> bool:
        return compare_speed(cure.medians_ms, other.medians_ms, "").verdict == "unclear"

    race(entrants, lambda: pairs, SECONDS_FOR_A_CELL * len(entrants), bench.progress.say, is_open)
    return [_cost(each, usual, baseline[0] if baseline else None) if each else None for each in own]


def _cost(cure: Benchmark, usual: Benchmark | None, label: str | None) -> Cost | None:
    """The baseline may be wrong: it is what the user has today."""
    own, other = cure.latency(), usual.latency() if usual else None
    if own is None or other is None or usual is None:
        return Cost(median_ms=own.median_ms) if own else None
    speed = compare_speed(cure.medians_ms, usual.medians_ms, usual.cell.id)
    return Cost(
        median_ms=own.median_ms,
        baseline=label,
        baseline_ms=other.median_ms,
        is_clear=speed.is_change,
        speed=speed,
    )
