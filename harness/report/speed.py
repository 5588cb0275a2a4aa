"""Describes latency in sentences. A change is mentioned only if it is both clear and large."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness.domain.results import CellResult, Latency, SpeedChange
from harness.judge.speed import LEAST_ROUNDS_FOR_CHANGE, compare_speed
from harness.report.text import counted, joined, milliseconds, one_line

MAX_OF_A_KIND = 12
FAR_AHEAD = 1.1


def factor(speed: SpeedChange) -> str:
    """Describe a ratio and its interval, as in `2.20 times slower (2.11 to 2.30)`."""
    is_slower = speed.ratio >= 1
    ratio, *ends = (each if is_slower else 1 / each for each in (speed.ratio, speed.low, speed.high) if each)
    interval = " ({:.2f} to {:.2f})".format(*sorted(ends)) if ends else ""
    return f"{ratio:.2f} times {'slower' if is_slower else 'faster'}{interval}"


def speed_findings(cells: Sequence[CellResult]) -> list[str]:
    """Return the sentences about changes of speed, slow devices and the fastest correct cell."""
    timed = {cell.id: (cell, cell.latency) for cell in cells if cell.latency}
    kinds = (list(_changes(timed)), list(_slow_devices(timed)), list(_fastest(timed)))
    sentences = []
    for kind in kinds:
        sentences += kind[:MAX_OF_A_KIND]
        if len(kind) > MAX_OF_A_KIND:
            sentences.append(f"There are {len(kind) - MAX_OF_A_KIND} more like these in the JSON.")
    return list(map(one_line, [*sentences, *_same_or_unclear(timed)]))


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
        else f" It ran at {cell.precision}, and the older release at {other.precision}."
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
    """Name each case's fastest cell, among those that passed and were timed in alternating rounds."""
    groups: dict[tuple[str | None, ...], list[tuple[CellResult, Latency]]] = defaultdict(list)
    for cell, latency in sorted(timed.values(), key=lambda each: each[1].median_ms):
        groups[cell.case, cell.machine, latency.host or cell.host, latency.taken].append((cell, latency))
    for group in groups.values():
        right = [(cell, latency) for cell, latency in group if cell.status == "pass"]
        if any(len(latency.rounds_ms) < LEAST_ROUNDS_FOR_CHANGE for _, latency in right):
            continue
        if len({cell.series for cell, _ in right}) < 2:
            continue
        (best, least), *others = right
        as_fast = [
            c for c, own in others if compare_speed(own.rounds_ms, least.rounds_ms, "").verdict != "slower"
        ]
        if len(as_fast) < len(others):
            text = f"Of the cells that pass for {best.case}, the fastest is {_where(best)}"
            text += f": {milliseconds(least.median_ms)} ms."
            text += (
                f" It is not clearly faster than {counted(len(as_fast), 'other cell')}." if as_fast else ""
            )
            if group[0][0].status != "pass" and group[0][1].median_ms * FAR_AHEAD < least.median_ms:
                text += f" {_where(group[0][0])}, takes less time, but its status is {group[0][0].status}."
            yield text


def _same_or_unclear(timed: Timed) -> Iterator[str]:
    """Count the comparisons that found no change, and name those that were unclear."""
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
