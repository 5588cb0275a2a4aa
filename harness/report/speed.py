"""Sentences on latency. A change is named only where it is both clear and large."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness.domain.results import CellResult, Latency, SpeedChange
from harness.judge.speed import LEAST_ROUNDS_FOR_CHANGE, compare_speed
from harness.report.text import counted, joined, milliseconds, one_line

MOST_OF_A_KIND = 12
FAR_AHEAD = 1.1


def factor(speed: SpeedChange) -> str:
    """As in `2.20 times slower (2.11 to 2.30)`."""
    is_slower = speed.ratio >= 1
    ratio, *ends = (each if is_slower else 1 / each for each in (speed.ratio, speed.low, speed.high) if each)
    interval = " ({:.2f} to {:.2f})".format(*sorted(ends)) if ends else ""
    return f"{ratio:.2f} times {'slower' if is_slower else 'faster'}{interval}"


def speed_findings(cells: Sequence[CellResult]) -> list[str]:
    timed = {cell.id: (cell, cell.latency) for cell in cells if cell.latency}
    kinds = (list(_changes(timed)), list(_slow_devices(timed)), list(_fastest(timed)))
    sentences = []
    for kind in kinds:
        sentences += kind[:MOST_OF_A_KIND]
        if len(kind) > MOST_OF_A_KIND:
            sentences.append(f"There are {len(kind) - MOST_OF_A_KIND} more like these in the JSON.")
    return list(map(one_line, [*sentences, *_the_rest(timed)]))


Timed = dict[str, tuple[CellResult, Latency]]


def _where(cell: CellResult) -> str:
    config = "" if cell.config == "default" else f" with config {cell.config}"
    return f"{cell.block} {cell.version}, on {cell.device}{config}" + (
        f" ({cell.hardware})" if cell.machine else ""
    )


def _precisions(cell: CellResult, other: CellResult) -> str:
    return (
        ""
        if cell.precision == other.precision
        else f" It ran at {cell.precision}, against {other.precision}."
    )


def _changes(timed: Timed) -> Iterator[str]:
    for cell, latency in timed.values():
        speed = latency.versus_previous
        if speed and speed.is_change and speed.against in timed:
            other = timed[speed.against][0]
            text = f"{cell.case} is {factor(speed)} in {_where(cell)}, than in {other.version}."
            yield text + _precisions(cell, other)


def _slow_devices(timed: Timed) -> Iterator[str]:
    for cell, latency in timed.values():
        if (speed := latency.versus_cpu) and speed.verdict == "slower":
            why = " Some of its nodes run on the CPU." if cell.placement == "partial" else ""
            yield f"{cell.case} is {factor(speed)} in {_where(cell)}, than on the CPU.{why}"


def _fastest(timed: Timed) -> Iterator[str]:
    """Among the cells that are right, and were timed in turns."""
    fields: dict[tuple[str | None, ...], list[tuple[CellResult, Latency]]] = defaultdict(list)
    for cell, latency in sorted(timed.values(), key=lambda each: each[1].median_ms):
        fields[cell.case, cell.machine, latency.host or cell.host, latency.taken].append((cell, latency))
    for field in fields.values():
        right = [(cell, latency) for cell, latency in field if cell.status == "pass"]
        if any(len(latency.rounds_ms) < LEAST_ROUNDS_FOR_CHANGE for _, latency in right):
            continue
        if len({cell.series for cell, _ in right}) < 2:
            continue
        (best, least), *others = right
        level = [
            c for c, own in others if compare_speed(own.rounds_ms, least.rounds_ms, "").verdict != "slower"
        ]
        if len(level) < len(others):
            text = f"Of the right results for {best.case}, the fastest is {_where(best)}"
            text += f": {milliseconds(least.median_ms)} ms."
            text += f" {counted(len(level), 'other cell')} can't be told from it." if level else ""
            if field[0][0].status != "pass" and field[0][1].median_ms * FAR_AHEAD < least.median_ms:
                text += f" {_where(field[0][0])}, takes less time, but is {field[0][0].status}."
            yield text


def _the_rest(timed: Timed) -> Iterator[str]:
    speeds = [(cell, each.versus_previous) for cell, each in timed.values() if each.versus_previous]
    if same := Counter(speed.verdict for _, speed in speeds)["same"]:
        yield f"Speed is the same as in the release before in {same} of {counted(len(speeds), 'comparison')}."
    if unclear := [cell for cell, speed in speeds if speed.verdict == "unclear"]:
        named = [f"{cell.case} in {cell.block} {cell.version}" for cell in unclear[:3]]
        named += [f"{len(unclear) - 3} more"] if unclear[3:] else []
        yield (
            f"The host was too noisy to tell, in the time given, whether speed changed for {joined(named)}. "
            "Raise --time-budget."
        )
