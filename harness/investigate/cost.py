"""Measuring what a workaround costs in latency."""

from __future__ import annotations

from collections.abc import Sequence

from harness.domain.investigation import Cost
from harness.domain.plan import Cell
from harness.engine.benchmark import Benchmark, Pair, raw_speed
from harness.investigate.investigation import Investigation

SECONDS_FOR_A_CELL = 2.5


def measure_costs(
    investigation: Investigation, workarounds: Sequence[Cell], baseline: tuple[str, Cell] | None
) -> list[Cost | None]:
    """Time each workaround beside the baseline, which is a label and a cell.

    The baseline counts even if its outputs are wrong, because it is what the user runs today.
    """
    cells = [*workarounds, baseline[1]] if baseline else workarounds
    checked = [(investigation.assign(cell), investigation.check(cell, purpose="once")) for cell in cells]

    def with_baseline(benchmarks: Sequence[Benchmark]) -> list[Pair]:
        return [(each, benchmarks[-1]) for each in benchmarks[:-1]] if baseline else []

    benchmarks = investigation.session.benchmark(
        checked,
        with_baseline,
        SECONDS_FOR_A_CELL * len(cells),
        lambda own, other: raw_speed(own, other).verdict == "unclear",
    )
    label, usual = (baseline[0], benchmarks[-1]) if baseline else (None, None)
    return [_cost(each, usual, label) for each in benchmarks[: len(workarounds)]]


def _cost(workaround: Benchmark, usual: Benchmark | None, label: str | None) -> Cost | None:
    own, other = workaround.latency(), usual.latency() if usual else None
    if own is None or other is None or usual is None:
        return Cost(median_ms=own.median_ms) if own else None
    speed = raw_speed(workaround, usual)
    return Cost(
        median_ms=own.median_ms,
        baseline=label,
        baseline_ms=other.median_ms,
        is_clear=speed.is_change,
        speed=speed,
    )
