"""The comparisons of speed in a run: each release with the one before it, and each device with the CPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from itertools import pairwise

from harness import versions
from harness.domain.plan import Cell
from harness.domain.results import CellResult, Latency, SpeedChange
from harness.engine.benchmark import Benchmark, Pair, speed_of
from harness.engine.session import Session
from harness.frameworks import FRAMEWORKS
from harness.judge.speed import LEAST_ROUNDS, LEAST_ROUNDS_FOR_CHANGE


def time_case(session: Session, checked: Sequence[tuple[Cell, CellResult]], seconds: float) -> None:
    """Time the cells of one case, and store their latencies and comparisons."""
    taken = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    # Ranking one series against another takes as many rounds as any verdict.
    is_ranked = len({result.series for _, result in checked if result.status == "pass"}) > 1
    benchmarks = session.benchmark(
        checked,
        lambda benchmarks: [*_with_previous(benchmarks), *_with_cpu(benchmarks)],
        seconds,
        least_rounds=LEAST_ROUNDS_FOR_CHANGE if is_ranked else LEAST_ROUNDS,
    )
    previous, cpu = dict(_with_previous(benchmarks)), dict(_with_cpu(benchmarks))
    for each in benchmarks:
        versus = {
            "versus_previous": speed_of(each, previous[each]) if each in previous else None,
            "versus_cpu": speed_of(each, cpu[each]) if each in cpu else None,
        }
        if (kept := each.result.latency) is not None:
            # A resumed cell keeps its figures, and ran again only to be compared with the others.
            changes = {
                key: new for key, new in versus.items() if _against(new) != _against(getattr(kept, key))
            }
            latency: Latency | None = kept.model_copy(update=changes)
        else:
            latency = each.latency()
            latency = latency and latency.model_copy(update={**versus, "taken": taken})
        if each.problem is not None:
            what = "was not timed" if latency is None else "could not be timed to the end"
            session.progress.warn(f"{each.result.id} {what}: {each.problem}")
        result = each.result.model_copy(update={"latency": latency})
        session.progress.advance(session.update(each.cell, result, each.evidence if kept else each.files()))


def _against(speed: SpeedChange | None) -> str | None:
    return speed.against if speed else None


def _with_previous(benchmarks: Sequence[Benchmark]) -> Iterator[Pair]:
    """Pair each release with the nearest older one of its series that is not wrong."""
    series: dict[tuple[str, ...], list[Benchmark]] = defaultdict(list)
    for each in sorted(benchmarks, key=lambda each: versions.sort_key(each.result.version)):
        if each.is_comparable:
            series[each.result.series].append(each)
    for members in series.values():
        yield from ((newer, older) for older, newer in pairwise(members))


def _with_cpu(benchmarks: Sequence[Benchmark]) -> Iterator[Pair]:
    """Pair each cell on an accelerator with the CPU cell in its row of the table."""

    def row(each: Benchmark) -> tuple[str | None, ...]:
        result = each.result
        release = result.version if versions.is_range(result.requested) else result.requested
        return result.block, result.config, result.machine, release

    comparable = [each for each in benchmarks if each.is_comparable]
    on_cpu = {row(each): each for each in comparable if each.cell.device == "cpu"}
    for each in comparable:
        if FRAMEWORKS[each.cell.framework].device(each.cell.device).hardware != "cpu" and row(each) in on_cpu:
            yield each, on_cpu[row(each)]
