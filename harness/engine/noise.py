"""Runs the jobs that measure a model's rounding noise. None of them is the run that is being judged."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.cases.formats.onnx_lineage import has_quantiser, is_quantised
from harness.domain.case import Case, Tensor, open_tensor
from harness.domain.job import Job, Outputs, job_for
from harness.domain.model_formats import ONNX
from harness.domain.plan import EnvironmentSpec, Settings
from harness.domain.probes import Probes
from harness.domain.status import Precision
from harness.errors import Unavailable
from harness.execution.base import Backend, Executor
from harness.frameworks import readers_of
from harness.frameworks.base import Framework
from harness.judge.noise import UNIT_ROUNDOFF
from harness.judge.symptoms import blocks
from harness.judge.tolerance import depth_of
from harness.log import LOG, log_duration

JOBS = 3
"""Each job runs the model on two sets of inputs."""
TIPPING_STEPS, WHOLE_STEPS = 0.001, 0.25
"""How far a value is moved before it is quantised: to tip near ties, or to redo the whole rounding."""
SHAKEN_INT8 = 2.0**-8
TIME_FACTOR = 5


class Prober:
    """Measures the noise of one case, and keeps the outputs in a folder of its own."""

    def __init__(
        self, backend: Backend, environments: Callable[[Framework], Iterable[EnvironmentSpec]]
    ) -> None:
        self._backend = backend
        self._environments = environments
        self._folder = backend.scratch / uuid.uuid4().hex

    def discard(self) -> None:
        """Delete the outputs of every probe."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def dither_graph(self, case: Case, ran_at: Precision) -> Probes | None:
        """Run an ONNX model with every rounding dithered. Return None if no trusted runtime can."""
        with log_duration("measured the noise of %s at %s", case.spec.name, ran_at):
            runs = self._run_dithered(case, range(2 * JOBS), TIPPING_STEPS, UNIT_ROUNDOFF.get(ran_at, 0.0))
        return Probes(runs[0], runs[1:]) if runs else None

    def tip_quantisers(self, case: Case) -> Probes | None:
        """Run an ONNX model with its quantisers' near ties tipped, or return None if it has no quantiser."""
        # A negative draw moves each value the other way, so that every near tie is tipped in some run.
        draws = (0, 1, -1, 2, -2, 3)
        runs = self._run_dithered(case, draws, TIPPING_STEPS) if has_quantiser(case.model.path) else []
        return Probes(runs[0], runs[1:]) if runs else None

    def requantise(self, case: Case) -> Probes | None:
        """Measure how far an ONNX model's quantisation moved its outputs, or return None if it has none."""
        runs = self._run_dithered(case, (0, 0), 0.0)[:1] if is_quantised(case.model.path) else []
        for seed in range(JOBS if runs else 0):
            runs += self._run_dithered(case, (2 * seed + 1, 2 * seed + 2), WHOLE_STEPS, requantise=seed)
        return Probes(runs[0], runs[1:]) if runs[1:] else None

    def shake_inputs(
        self, case: Case, precision: Precision, executor: Executor, settings: Settings
    ) -> Probes | None:
        """Run a release on the CPU with its safest settings, with and without noise on the float inputs."""
        size = UNIT_ROUNDOFF.get(precision, SHAKEN_INT8) * (0.5 + depth_of(case.model.node_count))
        floats = [name for name in case.varied_inputs if open_tensor(case.inputs[name]).dtype.kind == "f"]
        if not floats:
            return None
        folder, feeds = self._new_folder(), [case.inputs]
        for seed in range(1, 2 * JOBS):
            shaken = {name: _shaken(open_tensor(case.inputs[name]), size, seed) for name in floats}
            feeds.append({**case.inputs, **_saved(shaken, folder, str(seed))})
        safest = executor.framework.reference_settings_for(case.model.format, settings)
        runs = self._run(executor, job_for(case, "cpu", safest, "once"), feeds)
        shutil.rmtree(folder)
        return Probes(runs[0], runs[1:], covers_graph=False) if runs else None

    def _run_dithered(
        self,
        case: Case,
        draws: Sequence[int],
        steps: float,
        roundoff: float = 0.0,
        requantise: int | None = None,
    ) -> list[Outputs]:
        """Run the model that `write_dithered` makes, once for each draw, in the first runtime that can."""
        # Importing onnx takes longer than most small runs do.
        from harness.cases.formats.onnx_dither import DRAW, REFUSALS, STEPS, write_dithered

        folder = self._new_folder()
        try:
            try:
                write_dithered(case.model.path, path := folder / "model.onnx", roundoff, requantise)
            except REFUSALS as error:
                LOG.info("could not rewrite %s to measure its noise: %s", case.spec.name, error)
                return []
            model = replace(case.model, path=path, weights=tuple(folder.glob("*.data")))
            controls = ({DRAW: np.array(draw, "f4"), STEPS: np.array(steps, "f4")} for draw in draws)
            feeds = [{**case.inputs, **_saved(each, folder, str(n))} for n, each in enumerate(controls)]
            for executor in self._trusted():
                job = job_for(case, "cpu", executor.framework.reference_settings, "once")
                job = replace(
                    job, model=model, skip_dropped_inputs=True, timeout_s=job.timeout_s * TIME_FACTOR
                )
                if runs := self._run(executor, job, feeds):
                    return runs
            return []
        finally:
            shutil.rmtree(folder)

    def _trusted(self) -> Iterator[Executor]:
        """Yield the newest working release of each framework that votes."""
        for framework in (each for each in readers_of(ONNX) if each.votes):
            for spec in self._environments(framework):
                with suppress(Unavailable):
                    yield self._backend.executor(spec)
                    break

    def _run(self, executor: Executor, job: Job, feeds: Sequence[Mapping[str, Path]]) -> list[Outputs]:
        """Return the outputs for each of an even number of input sets, or none if any run fails."""
        runs: list[Outputs] = []
        for first, second in zip(feeds[::2], feeds[1::2], strict=True):
            try:
                outcome = executor.run(replace(job, inputs=first, second_inputs=second))
            except Unavailable:
                return []
            if outcome.failure is not None:
                LOG.info(
                    "%s could not measure the noise: %s", executor.framework.name, outcome.failure.message
                )
                outcome.discard()
                return []
            kept = outcome.moved_to(outcome.folder.rename(self._new_folder() / "outputs"))
            runs += [kept.variants[0].outputs, kept.second_outputs or {}]
        return runs

    def _new_folder(self) -> Path:
        (folder := self._folder / uuid.uuid4().hex).mkdir(parents=True)
        return folder


def _saved(tensors: Mapping[str, Tensor], folder: Path, prefix: str) -> dict[str, Path]:
    files = {name: folder / f"{prefix}-{position}.npy" for position, name in enumerate(tensors)}
    for name, path in files.items():
        np.save(path, tensors[name])
    return files


def _shaken(tensor: Tensor, size: float, seed: int) -> Tensor:
    """Return the tensor with random relative errors of this size."""
    random, shaken = np.random.RandomState(seed), np.empty(tensor.shape, tensor.dtype)
    for source, target in zip(blocks(tensor), blocks(shaken), strict=True):
        target[:] = source * (1 + size * random.standard_normal(source.size))
    return shaken
