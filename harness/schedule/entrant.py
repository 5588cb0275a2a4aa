"""A cell that is being timed: its processes so far, and what they showed."""

from __future__ import annotations

import json
import math
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

import numpy as np

from harness.domain.case import Case, Reference
from harness.domain.outcome import Lap, Outcome, job_for
from harness.domain.plan import Cell
from harness.domain.results import CellResult, Latency
from harness.errors import Unavailable
from harness.hashing import hash_files
from harness.judge.second_look import second_look
from harness.judge.speed import estimate
from harness.schedule import recording
from harness.schedule.checking import Checked
from harness.schedule.evidence import with_evidence
from harness.schedule.probing import judge_with_care
from harness.schedule.station import Station

COMPARABLE = ("pass", "unjudged")


@dataclass(eq=False)
class Entrant:
    """`case` and `reference` are as the cell sees them. `result` is revised if a process contradicts it."""

    cell: Cell
    result: CellResult
    station: Station
    case: Case
    reference: Reference
    laps: list[Lap] = field(default_factory=list)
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
        return self.station.host.name

    @property
    def medians_ms(self) -> list[float]:
        return [lap.median_ms for lap in self.laps]

    def lap(self, sampling_s: float) -> None:
        started = time.monotonic()
        job = job_for(self.case, self.cell.device, self.cell.settings, "time")
        try:
            outcome = self.station.time(replace(job, sampling_s=sampling_s, more_checks=not self.laps))
        except Unavailable as error:
            self.problem = error.cause
            return
        if outcome.log and not self.laps:
            self.evidence["timing-log.txt"] = outcome.log
        # A race that hid while the cores were busy may show now.
        if not self._look_again(outcome):
            outcome.discard()
        if outcome.lap is not None and self.problem is None:
            self.laps.append(outcome.lap)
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
        timed = judge_with_care(outcome, self.case, self.reference, self.station, self.cell.settings)
        if outcome.failure is not None or timed.status == "fallback":
            self.problem = timed.message or timed.status
        revised = second_look(self.result, timed, outcome.failure) if self.result.input_set == 0 else None
        if revised is None:
            return False
        result = self.result.model_copy(update=recording.verdict_fields(revised))
        checked = Checked(result, outcome, revised, self.case, self.reference)
        self.result, files = with_evidence(checked, "timing-log.txt")
        self.evidence |= files
        return True
