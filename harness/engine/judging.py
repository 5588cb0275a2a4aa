"""Judging an outcome, with whatever extra jobs it takes to tell rounding from a fault."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

from harness.domain.case import Case
from harness.domain.job import Outcome
from harness.domain.model_formats import ONNX
from harness.domain.plan import EnvironmentSpec, Settings
from harness.domain.probes import Probes
from harness.domain.reference import Reference
from harness.domain.status import coarsest
from harness.engine.noise import Prober
from harness.execution.base import Backend, Executor
from harness.frameworks.base import Framework
from harness.judge.verdict import NoiseSource, Verdict, context_for, judge_cell


@dataclass
class _Measurements:
    """The probes of one case. Each is run by the first cell that needs it, while the others wait."""

    prober: Prober
    found: dict[Hashable, Probes | None] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def once(self, key: Hashable, measure: Callable[[Prober], Probes | None]) -> Probes | None:
        with self.lock:
            if key not in self.found:
                self.found[key] = measure(self.prober)
            return self.found[key]


class OutcomeJudge:
    """Judges the outcomes of one session, and measures each case's noise when a verdict first needs it."""

    def __init__(
        self, backend: Backend, environments: Callable[[Framework], Iterable[EnvironmentSpec]]
    ) -> None:
        """`environments` lists the environments in which a framework may be run for reference."""
        self._backend = backend
        self._environments = environments
        self._cases: dict[str, _Measurements] = {}

    def release(self, case_name: str) -> None:
        """Forget what was measured for a case whose cells are all done."""
        if (measurements := self._cases.pop(case_name, None)) is not None:
            measurements.prober.discard()

    def judge(
        self, outcome: Outcome, case: Case, reference: Reference, executor: Executor, settings: Settings
    ) -> Verdict:
        """Return the verdict on an outcome, which `executor` gave with these settings."""
        ran_at, is_onnx = (outcome.observation.precision, reference.precision), case.model.format == ONNX

        def once(key: Hashable, measure: Callable[[Prober], Probes | None]) -> Probes | None:
            fresh = _Measurements(Prober(self._backend, self._environments))
            subject = (case.model.path, *case.inputs.items(), *case.hashes.values())
            return self._cases.setdefault(case.spec.name, fresh).once((subject, key), measure)

        def rounding() -> Probes | None:
            # A quantised model may also run on a device that rounds its floats.
            floats = coarsest(*(each for each in ran_at if each != "int8"))
            found = None
            # No probe imitates a runtime that quantises a float model by itself.
            if is_onnx and ("int8" not in ran_at or context_for(case).precision == "int8"):
                found = once(floats, lambda prober: prober.dither_graph(case, floats))
            precision = context_for(case, *ran_at).precision
            found = found or once(
                (precision, executor.fingerprint),
                lambda prober: prober.shake_inputs(case, precision, executor, settings),
            )
            return found and replace(found, independent=reference.independent_outputs)

        def quantisation() -> Probes | None:
            return once("quantisation", lambda prober: prober.requantise(case)) if is_onnx else None

        def tipping() -> Probes | None:
            return once("tipping", lambda prober: prober.tip_quantisers(case)) if is_onnx else None

        noise = NoiseSource(rounding, quantisation, tipping)
        return judge_cell(outcome, case, reference, executor.framework, noise)
