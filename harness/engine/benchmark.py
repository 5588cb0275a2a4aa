"""A cell that is being timed: its processes so far, and what they showed."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

import numpy as np

from harness.domain.case import Case, Reference
from harness.domain.job import Outcome, Round, job_for
from harness.domain.plan import Cell
from harness.domain.results import CellResult, Latency, SpeedChange
from harness.engine import recording
from harness.engine.check import Checked, judge_with_care, with_evidence
from harness.errors import Unavailable
from harness.execution.base import Executor
from harness.files import hash_files
from harness.judge.speed import LEAST_ROUNDS, compare_speed, estimate
from harness.judge.timed_runs import revise_verdict

COMPARABLE = ("pass", "unjudged")


@dataclass(eq=False)
class Benchmark:
    """`case` and `reference` are as the cell sees them. `result` is revised if a process contradicts it."""

    cell: Cell
    result: CellResult
    executor: Executor
    case: Case
    reference: Reference
    laps: list[Round] = field(default_factory=list)
    problem: str | None = None
    """Why it could not go on."""
    last_lap_s: float = 0.0
    evidence: dict[str, str | Path] = field(default_factory=dict)
    _judged: set[str] = field(default_factory=set)

    @property
    def is_sound(self) -> bool:
        return self.problem is None and self.result.status in COMPARABLE

    @property
    def place(self) -> str:
        return self.executor.host.name

    @property
    def medians_ms(self) -> list[float]:
        return [lap.median_ms for lap in self.laps]

    def lap(self, sampling_s: float) -> None:
        started = time.monotonic()
        job = job_for(self.case, self.cell.device, self.cell.settings, "time")
        try:
            outcome = self.executor.time(replace(job, sampling_s=sampling_s, more_checks=not self.laps))
        except Unavailable as error:
            self.problem = error.cause
            return
        if outcome.log and not self.laps:
            self.evidence["timing-log.txt"] = outcome.log
        # A race that hid while the cores were busy may show now.
        if not self._look_again(outcome):
            outcome.discard()
        if outcome.round is not None and self.problem is None:
            self.laps.append(outcome.round)
        self.last_lap_s = time.monotonic() - started

    def latency(self) -> Latency | None:
        if not self.laps:
            return None
        samples = self._samples_ms()
        middle, p90, p99 = np.percentile(samples, [50, 90, 99])
        _, low, high = estimate(list(map(math.log, self.medians_ms)))
        compiled = [lap.compile_ms for lap in self.laps if lap.compile_ms is not None]
        return Latency(
            median_ms=middle,
            p90_ms=p90,
            p99_ms=p99,
            samples=len(samples),
            contended=any(lap.contended for lap in self.laps),
            load_ms=median(lap.load_ms for lap in self.laps),
            compile_ms=median(compiled) if compiled else None,
            first_ms=median(lap.first_ms for lap in self.laps),
            peak_memory_mb=median(lap.peak_memory_mb for lap in self.laps),
            rounds_ms=self.medians_ms,
            low_ms=low and min(low, middle),
            high_ms=high and max(high, middle),
            host=self.place,
        )

    def files(self) -> dict[str, str | Path]:
        if not self.laps:
            return self.evidence
        samples = self._samples_ms()
        rounds = json.dumps(list(map(asdict, self.laps)))
        return {**self.evidence, "samples-ms.json": json.dumps(samples), "rounds.json": rounds}

    def _samples_ms(self) -> list[float]:
        return [sample for lap in self.laps for sample in lap.samples_ms]

    def _look_again(self, outcome: Outcome) -> bool:
        """Whether its files are now evidence, and must be kept."""
        if outcome.failure is None and outcome.observation.placement != "none":
            digest = hash_files(outcome.tensor_files())
            if digest in self._judged:
                return False
            self._judged.add(digest)
        timed = judge_with_care(outcome, self.case, self.reference, self.executor, self.cell.settings)
        if outcome.failure is not None or timed.status == "fallback":
            self.problem = timed.message or timed.status
        revised = revise_verdict(self.result, timed, outcome.failure) if self.result.input_set == 0 else None
        if revised is None:
            return False
        result = self.result.model_copy(update=recording.verdict_fields(revised))
        checked = Checked(result, outcome, revised, self.case, self.reference)
        self.result, files = with_evidence(checked, "timing-log.txt")
        self.evidence |= files
        return True


MOST_ROUNDS = 40
SECONDS_FOR_A_CELL = 15.0
"""The budget, where the user gives none."""
SAMPLING_SHARE = 1 / 100
SAMPLING_S = (0.05, 2.0)
Pair = tuple[Benchmark, Benchmark]
"""The one that is judged, and the one that it is held against."""


def speed_of(own: Benchmark, other: Benchmark) -> SpeedChange | None:
    """None unless both ran throughout, on one machine, and neither was ever wrong."""
    if not (own.is_sound and other.is_sound and own.laps and other.laps) or own.place != other.place:
        return None
    return compare_speed(own.medians_ms, other.medians_ms, other.cell.id)


def is_unclear(own: Benchmark, other: Benchmark) -> bool:
    speed = speed_of(own, other)
    return speed is not None and speed.verdict == "unclear"


def race(
    entrants: Sequence[Benchmark],
    pairs: Callable[[], Iterable[Pair]],
    seconds: float,
    say: Callable[[str], None],
    is_open: Callable[[Benchmark, Benchmark], bool] = is_unclear,
    least_rounds: int = LEAST_ROUNDS,
) -> None:
    """Each gets one round, whatever the budget. Neighbours in `entrants` run next to each other."""
    deadline = time.monotonic() + seconds
    share_s = seconds / max(1, len(entrants))
    sampling_s = min(max(share_s * SAMPLING_SHARE, SAMPLING_S[0]), SAMPLING_S[1])
    running = list(entrants)
    for number in range(1, MOST_ROUNDS + 1):
        if not running:
            return
        say(f"timing {running[0].cell.case}, round {number}")
        # Back and forth, so that nobody always goes first.
        _run_round(running if number % 2 else running[::-1], sampling_s)
        # One that has sat out a round never comes back, which keeps the rounds paired.
        running = [each for each in running if each.problem is None]
        if number >= least_rounds:
            needed = {
                each for pair in pairs() if set(pair) <= set(running) and is_open(*pair) for each in pair
            }
            running = [each for each in running if each in needed]
        if time.monotonic() + sum(each.last_lap_s for each in running) / 2 > deadline:
            return


def _run_round(entrants: Sequence[Benchmark], sampling_s: float) -> None:
    for each, following in zip(entrants, [*entrants[1:], None], strict=True):
        each.lap(sampling_s)
        # Forks of one import share its memory layout, whose luck would then pass for the release's speed.
        if following is None or following.executor is not each.executor:
            each.executor.stop_idle()
