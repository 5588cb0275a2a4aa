"""Running a stored cell's series again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.domain.plan import (
    Cell,
    ContainerSpec,
    EnvironmentSpec,
    GivenImage,
    InterpreterSpec,
    VirtualEnvSpec,
)
from harness.domain.progress import Progress
from harness.domain.results import CellResult, EnvironmentInfo, Run
from harness.errors import BadInput, Unavailable
from harness.execution.local import Backend
from harness.investigate.bench import Bench, open_bench
from harness.matrix.series import Series

SeriesFinder = Callable[[list[str]], Series]
"""From selectors, as `--only` takes them."""


@dataclass(frozen=True)
class Workbench:
    find_series: SeriesFinder
    backend: Backend
    folder: Path
    """Where the cells that it runs are stored."""
    progress: Progress

    @contextmanager
    def bench_for(self, cell: CellResult, run: Run) -> Iterator[Bench]:
        """Raises BadInput or Unavailable if the source no longer holds this series as it was run."""
        series = self.find_series(
            [f"{key}={getattr(cell, key)}" for key in ("case", "block", "device", "config")]
        )
        with open_bench(series, self.backend, self.folder, self.progress, None, cell.machine) as bench:
            if cell.case in run.header.cases and bench.hashes != run.header.cases[cell.case].hashes:
                raise Unavailable(f"the files of {cell.case} have changed since")
            yield bench


def as_it_was(stored: CellResult, newest: CellResult, bench: Bench) -> Cell:
    """The cell in the very environment that it had. Raises Unavailable."""
    assert stored.environment is not None
    planned = _planned(stored, bench) or _planned(newest, bench)
    for spec in _candidates(planned, stored, stored.environment, bench) if planned else ():
        assert planned is not None
        cell = replace(planned, version=stored.version, settings=stored.settings, environment=spec)
        with suppress(Unavailable):
            if _is_same(bench.backend.executor_for(bench.placed(cell)).info, stored.environment):
                return cell
    raise Unavailable(f"the environment that {stored.block} {stored.version} had can't be made again")


def _planned(stored: CellResult, bench: Bench) -> Cell | None:
    is_named = stored.version is not None and f"/{stored.version}/" in stored.id
    try:
        return bench.series.cell(str(stored.version) if is_named else stored.requested)
    except BadInput:
        return None


def _candidates(
    planned: Cell, stored: CellResult, was: EnvironmentInfo, bench: Bench
) -> Iterator[EnvironmentSpec]:
    spec = planned.environment
    # The cache may still hold a nightly build that its index has dropped.
    python = bench.backend.cache.environments / Path(was.cached_as or "none").name / "bin" / "python"
    if python.exists():
        yield InterpreterSpec(stored.framework, str(python))
    yield spec
    if isinstance(spec, VirtualEnvSpec) and spec.release.version == stored.version:
        others = {
            name: version
            for name, version in was.packages.items()
            if name != canonicalize_name(stored.package)
        }
        pins = tuple(f"{name}=={version}" for name, version in others.items())
        yield replace(spec, python=".".join(was.python.split(".")[:2]), requirements=pins)
    if isinstance(spec, ContainerSpec) and was.image_digest:
        yield replace(spec, image=GivenImage(was.image_digest), version=None, requirements=())


def _is_same(found: EnvironmentInfo, was: EnvironmentInfo) -> bool:
    facts = ("python", "packages", "framework_build", "image_digest")
    return all(getattr(found, name) == getattr(was, name) for name in facts)
