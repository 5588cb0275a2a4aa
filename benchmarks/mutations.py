"""Mutates the outputs of healthy runs of real models, and counts what the judge makes of each.

    python benchmarks/real_models.py FOLDER
    python benchmarks/mutations.py FOLDER [--only TEXT] [--compare elementwise|cosine|top-k]

Healthy outputs come from releases of ONNX Runtime and OpenVINO. For a device that computes in f16 or bf16,
they are PyTorch's outputs in that type, judged as if the f32 model had given them. Each mutated copy goes
through the same judge as a cell does. The exit status is 1 if a healthy run is a mismatch, if a shuffle or
an offset passes, or if a mutation with three times the largest healthy error passes.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from harness.api.backends import BackendOptions
from harness.api.sources import Source
from harness.domain.job import Outcome, Variant, job_for
from harness.domain.results import OutputResult
from harness.engine.judging import OutcomeJudge
from harness.engine.session import Session
from harness.matrix.bare_model import ModelOptions

MODELS = ("minilm", "distilgpt2", "resnet18")
# For each precision, the model's file and the type that a device computes in.
PRECISIONS = {
    "f32": ("f32", None),
    "f16": ("f16", None),
    "f16 device": ("f32", "f16"),
    "bf16 device": ("f32", "bf16"),
    "int8": ("int8", None),
    "4-bit": ("int4", None),
    "4-bit, int8 compute": ("int4-int8", None),
}
RELEASES = {"onnxruntime": ["1.21.0", "1.32.0"], "openvino": ["2026.5.0"]}
NEVER_PASS = ("shuffle", "offset")
RANDOM = np.random.default_rng(0)


def zero_channel(y: Any) -> Any:
    y = y.copy()
    y[..., 7] = 0
    return y


def swap_rows(y: Any) -> Any:
    rows = y.reshape(-1, y.shape[-1]).copy()
    first = 0 if len(rows) < 4 else 2
    rows[[first, first + 1]] = rows[[first + 1, first]]
    return rows.reshape(y.shape)


MUTATIONS: dict[str, Callable[[Any], Any]] = {
    "shuffle": lambda y: y[..., RANDOM.permutation(y.shape[-1])],
    "gain 0.9": lambda y: y * 0.9,
    "offset": lambda y: y + y.std() / 2,
    "zeroed channel": zero_channel,
    "swapped rows": swap_rows,
}
# Each of these adds an error of the given share of the spread.
GRADED: dict[str, Callable[[Any, float], Any]] = {
    "noise": lambda y, size: y + size * y.std() * np.random.default_rng(1).standard_normal(y.shape),
    "gain": lambda y, size: y * (1 - size * y.std() / np.sqrt(np.square(y).mean())),
    "offset": lambda y, size: y + size * y.std(),
}


@dataclass(frozen=True)
class Healthy:
    """One healthy output, and a function that judges any tensor as if that run had given it."""

    name: str
    values: Any
    judge: Callable[[Any], OutputResult]


def healthy_runs(session: Session, case_name: str, saved: Path | None, device: Any) -> Iterator[Healthy]:
    """Yield the output of each release, or the saved one of a device that computes at a lower precision."""
    subject, judge = (
        session.subject(case_name),
        OutcomeJudge(session.backend, session.references.environments),
    )
    case, file = subject.case, session.new_folder() / "output.npy"
    name = case.model.outputs[0].name
    for cell in [each for each in session.plan.cells if each.case == case_name][: 1 if saved else None]:
        executor = session.backend.executor_for(cell)
        outcome = executor.run(replace(job_for(case, "cpu", cell.settings, "once"), second_inputs=None))
        if outcome.failure is not None:
            print(f"{cell.id} did not run: {outcome.failure.message[:100]}", file=sys.stderr)
            continue
        values = np.load(saved)[name] if saved else np.load(outcome.variants[0].outputs[name])
        seen = outcome.observation.model_copy(update={"precision": device} if saved else {})
        mutant = Outcome(outcome.folder, "", observation=seen, variants=(Variant({name: file}, 1),))

        def judged(tensor: Any, mutant: Outcome = mutant, executor: Any = executor) -> OutputResult:
            np.save(file, np.ascontiguousarray(tensor, np.float32))
            return judge.judge(mutant, case, subject.reference, executor, {}).outputs[0]

        yield Healthy("PyTorch" if saved else f"{cell.framework} {executor.version}", values, judged)


def error_of(result: OutputResult) -> float:
    return (result.metrics or {}).get("relative_error") or 0.0


def smallest_caught(run: Healthy, mutate: Callable[[Any, float], Any]) -> float:
    """Return the smallest added error that does not pass, to within a tenth of itself."""
    low, high = 1e-6, 2.0
    while high / low > 1.1:
        middle = (low * high) ** 0.5
        passes = run.judge(mutate(run.values, middle)).status == "pass"
        low, high = (middle, high) if passes else (low, middle)
    return high


def measure(label: str, runs: list[Healthy], faults: list[str]) -> list[Any]:
    """Judge the runs and their mutations, add to `faults` what went wrong, and return a row of the table."""
    results = [run.judge(run.values) for run in runs]
    largest, mutants = max(map(error_of, results)), Counter[str]()
    for run, result in zip(runs, results, strict=True):
        if result.status != "pass":
            print(f"{label}, {run.name}, healthy: {result.status}: {result.detail}", file=sys.stderr)
        if result.status == "mismatch":
            faults.append(f"{label}: {run.name} is healthy, and is a mismatch")
        for mutation, mutate in MUTATIONS.items():
            mutant = run.judge(mutate(run.values))
            mutants[mutant.status] += 1
            if mutant.status != "mismatch":
                print(f"{label}, {run.name}, {mutation}: {mutant.status}: {mutant.detail}", file=sys.stderr)
            if mutant.status == "pass" and (mutation in NEVER_PASS or error_of(mutant) >= 3 * largest):
                faults.append(f"{label}: {mutation} passes in {run.name}")
    noise = max((each.metrics or {}).get("noise") or 0 for each in results) or None
    counts = [
        ", ".join(f"{n} {status}" for status, n in each.items())
        for each in (Counter(r.status for r in results), mutants)
    ]
    return [label, largest, noise, *counts, *(smallest_caught(runs[-1], each) for each in GRADED.values())]


@contextmanager
def session_for(matrix: dict[str, Any]) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "matrix.yaml").write_text(json.dumps(matrix), encoding="utf-8")
        source = Source(path, ModelOptions())
        with (
            BackendOptions().open(source.cache) as backend,
            closing(Session(source.plan({}), backend, source.catalog)) as session,
        ):
            yield session


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run only the rows whose label holds this text")
    parser.add_argument("--compare", default="elementwise")
    arguments = parser.parse_args()
    folder, rows, faults = arguments.folder.resolve(), [], []
    cases = {
        f"{model}-{file}": {
            "model": str(folder / f"{model}-{file}.onnx"),
            "inputs": str(folder / f"{model}-inputs.npz"),
            "compare": arguments.compare,
        }
        for model in MODELS
        for file, _ in PRECISIONS.values()
    }
    matrix = {"cases": cases, "frameworks": {name: {"versions": each} for name, each in RELEASES.items()}}
    with session_for(matrix) as session:
        for model in MODELS:
            for precision, (file, device) in PRECISIONS.items():
                if arguments.only in (label := f"{model} {precision}"):
                    saved = folder / f"{model}-torch-{device}.npz" if device else None
                    rows.append(
                        measure(label, list(healthy_runs(session, f"{model}-{file}", saved, device)), faults)
                    )
                    print(*rows[-1], sep=" | ", file=sys.stderr)
    headers = [
        "Model",
        "Healthy error",
        "Noise",
        "Healthy runs",
        "Mutations",
        *(f"Least {k}" for k in GRADED),
    ]
    print(tabulate(rows, headers, "github", floatfmt=".2g", missingval="-"), *faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
