"""Timing cells against each other, in alternating rounds of fresh processes."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

import numpy as np

from harness.domain.job import Outcome, Round, job_for
from harness.domain.plan import Cell
from harness.domain.results import CellResult, Latency, SpeedChange
from harness.domain.status import RAN_ON_DEVICE
from harness.engine import recording
from harness.engine.check import Checked, Subject, with_evidence
from harness.engine.judging import OutcomeJudge
from harness.errors import Unavailable
from harness.execution.base import Executor
from harness.files import hash_files
from harness.judge.speed import LEAST_ROUNDS, compare_speed, estimate
from harness.judge.timed_runs import revise_verdict

COMPARABLE = ("pass", "unjudged")
"""Only these have their speeds compared, because skipping the work is one way to be fast."""
MOST_ROUNDS = 40
SECONDS_FOR_A_CELL = 15.0
"""The time budget for each cell, where the user gives none."""
SAMPLING_SHARE = 1 / 100
"""The part of a cell's budget for which one process takes samples, within the bounds of SAMPLING_S."""
SAMPLING_S = (0.05, 2.0)


def can_be_timed(result: CellResult) -> bool:
    """Return whether the cell ran to the end on its device, right or wrong."""
    return result.status in RAN_ON_DEVICE and result.runs > 0


@dataclass(eq=False)
class Benchmark:
    """A cell that is being timed, with the rounds that it has run so far."""

    cell: Cell
    result: CellResult
    """The cell's verdict, which is revised if a timed process contradicts it."""
    executor: Executor | None = None
    subject: Subject | None = None
    judge: OutcomeJudge | None = None
    problem: str | None = None
    """Why the cell could not be timed, or could not go on."""
    rounds: list[Round] = field(default_factory=list)
    last_round_s: float = 0.0
    evidence: dict[str, str | Path] = field(default_factory=dict)
    _judged: set[str] = field(default_factory=set)

    @property
    def is_comparable(self) -> bool:
        """Whether it has run without a problem and has never been wrong."""
        return self.problem is None and self.result.status in COMPARABLE

    @property
    def host(self) -> str | None:
        """The name of the machine that times it."""
        return self.executor.host.name if self.executor else None

    @property
    def medians_ms(self) -> list[float]:
        """The median of each round."""
        return [each.median_ms for each in self.rounds]

    def run_round(self, sampling_s: float) -> None:
        """Time the cell in one more fresh process, and judge that process's outputs too."""
        assert self.executor is not None and self.subject is not None
        started = time.monotonic()
        job = job_for(self.subject.case, self.cell.device, self.cell.settings, "time")
        try:
            outcome = self.executor.time(replace(job, sampling_s=sampling_s, more_checks=not self.rounds))
        except Unavailable as error:
            self.problem = error.cause
            return
        if outcome.log and not self.rounds:
            self.evidence["timing-log.txt"] = outcome.log
        # A race that hid while the cores were busy may show now.
        if not self._judge_again(outcome, self.subject, self.executor):
            outcome.discard()
        if outcome.round is not None and self.problem is None:
            self.rounds.append(outcome.round)
        self.last_round_s = time.monotonic() - started

    def latency(self) -> Latency | None:
        """Summarise the rounds, or return None if there were none."""
        if not self.rounds:
            return None
        samples = self._samples_ms()
        middle, p90, p99 = np.percentile(samples, [50, 90, 99])
        _, low, high = estimate(list(map(math.log, self.medians_ms)))
        compiled = [each.compile_ms for each in self.rounds if each.compile_ms is not None]
        return Latency(
            median_ms=middle,
            p90_ms=p90,
            p99_ms=p99,
            samples=len(samples),
            contended=any(each.contended for each in self.rounds),
            load_ms=median(each.load_ms for each in self.rounds),
            compile_ms=median(compiled) if compiled else None,
            first_ms=median(each.first_ms for each in self.rounds),
            peak_memory_mb=median(each.peak_memory_mb for each in self.rounds),
            rounds_ms=self.medians_ms,
            low_ms=low and min(low, middle),
            high_ms=high and max(high, middle),
            host=self.host,
        )

    def files(self) -> dict[str, str | Path]:
        """Return the files to store with the cell: its raw samples, and the evidence of any new fault."""
        if not self.rounds:
            return self.evidence
        rounds = json.dumps(list(map(asdict, self.rounds)))
        return {**self.evidence, "samples-ms.json": json.dumps(self._samples_ms()), "rounds.json": rounds}

    def _samples_ms(self) -> list[float]:
        return [sample for each in self.rounds for sample in each.samples_ms]

    def _judge_again(self, outcome: Outcome, subject: Subject, executor: Executor) -> bool:
        """Return True if the outcome changed the verdict, so that its files must be kept as evidence."""
        if outcome.failure is None and outcome.observation.placement != "none":
            digest = hash_files(outcome.tensor_files())
            if digest in self._judged:
                return False
            self._judged.add(digest)
        assert self.judge is not None
        timed = self.judge.judge(outcome, subject.case, subject.reference, executor, self.cell.settings)
        if outcome.failure is not None or timed.status == "fallback":
            self.problem = timed.message or timed.status
        revised = revise_verdict(self.result, timed, outcome.failure) if self.result.input_set == 0 else None
        if revised is None:
            return False
        result = self.result.model_copy(update=recording.verdict_fields(revised))
        self.result, files = with_evidence(Checked(result, outcome, revised, subject), "timing-log.txt")
        self.evidence |= files
        return True


Pair = tuple[Benchmark, Benchmark]
"""The benchmark that is judged, and the one that it is compared with."""
PairFinder = Callable[[Sequence[Benchmark]], Iterable[Pair]]
"""Picks the comparisons. It is called after every round, because a cell may turn out to be flaky."""
NeedsRounds = Callable[[Benchmark, Benchmark], bool]
"""Says whether a comparison is worth another round."""


def speed_of(own: Benchmark, other: Benchmark) -> SpeedChange | None:
    """Compare two benchmarks, if both ran throughout, on one machine, and were never wrong."""
    if not all(each.is_comparable and each.rounds for each in (own, other)) or own.host != other.host:
        return None
    return raw_speed(own, other)


def raw_speed(own: Benchmark, other: Benchmark) -> SpeedChange:
    """Compare the rounds of two benchmarks, whether or not their outputs were right."""
    return compare_speed(own.medians_ms, other.medians_ms, other.cell.id)


def is_unclear(own: Benchmark, other: Benchmark) -> bool:
    """Return whether the two can be compared, and the rounds so far do not settle the comparison."""
    speed = speed_of(own, other)
    return speed is not None and speed.verdict == "unclear"


def run_rounds(
    benchmarks: Sequence[Benchmark],
    pairs: PairFinder,
    seconds: float,
    say: Callable[[str], None],
    needs_rounds: NeedsRounds = is_unclear,
    least_rounds: int = LEAST_ROUNDS,
) -> None:
    """Time the cells in alternating rounds until their comparisons are clear. Each gets at least one round.

    Neighbours in `benchmarks` run one after the other, so put the cells that are compared side by side.
    """
    deadline = time.monotonic() + seconds
    running = [each for each in benchmarks if each.problem is None]
    share_s = seconds / max(1, len(running))
    sampling_s = min(max(share_s * SAMPLING_SHARE, SAMPLING_S[0]), SAMPLING_S[1])
    for number in range(1, MOST_ROUNDS + 1):
        if not running:
            return
        say(f"timing {running[0].cell.case}, round {number}")
        # The order is reversed in every other round, so that no cell always goes first.
        _run_round(running if number % 2 else running[::-1], sampling_s)
        # A cell that has missed a round never comes back, which keeps the rounds paired.
        running = [each for each in running if each.problem is None]
        if number >= least_rounds:
            still_open = (
                pair for pair in pairs(benchmarks) if set(pair) <= set(running) and needs_rounds(*pair)
            )
            needed = {each for pair in still_open for each in pair}
            running = [each for each in running if each in needed]
        if time.monotonic() + sum(each.last_round_s for each in running) / 2 > deadline:
            return


def _run_round(benchmarks: Sequence[Benchmark], sampling_s: float) -> None:
    for each, following in zip(benchmarks, [*benchmarks[1:], None], strict=True):
        each.run_round(sampling_s)
        # Forks of one import share its memory layout, whose luck would then pass for the release's speed.
        if each.executor and (following is None or following.executor is not each.executor):
            each.executor.stop_idle()
