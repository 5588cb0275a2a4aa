"""The timing of one case in a run: which cells are compared with which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timezone
from itertools import pairwise

from harness import versions
from harness.domain.results import CellResult, Latency, SpeedChange
from harness.domain.status import RAN_ON_DEVICE
from harness.engine.benchmark import Benchmark, Pair, race, speed_of
from harness.frameworks import FRAMEWORKS
from harness.judge.speed import LEAST_ROUNDS, LEAST_ROUNDS_FOR_CHANGE

LONGEST_DEFAULT_S = 600.0


def can_be_timed(result: CellResult) -> bool:
    return result.status in RAN_ON_DEVICE and result.runs > 0


def time_case(
    entrants: Sequence[Benchmark], seconds: float, say: Callable[[str], None]
) -> Iterator[tuple[Benchmark, CellResult]]:
    taken = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    # Ranking one series against another takes as many rounds as any verdict.
    is_ranked = len({each.result.series for each in entrants if each.result.status == "pass"}) > 1
    rounds = LEAST_ROUNDS_FOR_CHANGE if is_ranked else LEAST_ROUNDS
    # The pairs are found afresh each time, since a cell may turn out to be flaky.
    race(
        entrants, lambda: [*_with_previous(entrants), *_with_cpu(entrants)], seconds, say, least_rounds=rounds
    )
    previous, cpu = dict(_with_previous(entrants)), dict(_with_cpu(entrants))
    for each in entrants:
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
        yield each, each.result.model_copy(update={"latency": latency})


def _against(speed: SpeedChange | None) -> str | None:
    return speed.against if speed else None


def _with_previous(entrants: Sequence[Benchmark]) -> Iterator[Pair]:
    """Wrong results are stepped over, since skipping the work is one way to be fast."""
    series: dict[tuple[str, ...], list[Benchmark]] = defaultdict(list)
    for each in sorted(entrants, key=lambda each: versions.sort_key(each.result.version)):
        if each.is_sound:
            series[each.result.series].append(each)
    for members in series.values():
        yield from ((newer, older) for older, newer in pairwise(members))


def _with_cpu(entrants: Sequence[Benchmark]) -> Iterator[Pair]:
    def row(each: Benchmark) -> tuple[str | None, ...]:
        result = each.result
        release = result.version if versions.is_range(result.requested) else result.requested
        return result.block, result.config, result.machine, release

    sound = [each for each in entrants if each.is_sound]
    on_cpu = {row(each): each for each in sound if each.cell.device == "cpu"}
    for each in sound:
        if FRAMEWORKS[each.cell.framework].device(each.cell.device).hardware != "cpu" and row(each) in on_cpu:
            yield each, on_cpu[row(each)]
