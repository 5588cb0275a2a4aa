"""Running a stored cell again, in the environment that it had."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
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
from harness.domain.results import CellResult, EnvironmentInfo, Run
from harness.errors import BadInput, Unavailable
from harness.execution.base import Backend
from harness.investigate.investigation import Investigation, open_investigation
from harness.matrix.series import Series

Reopener = Callable[[CellResult], AbstractContextManager[Investigation]]
"""Opens the series of a stored cell, as `reopen_series` does."""


@contextmanager
def reopen_series(
    find_series: Callable[[list[str]], Series], backend: Backend, folder: Path, run: Run, cell: CellResult
) -> Iterator[Investigation]:
    """Open the series of one of `run`'s cells again. The cells that it runs are stored under `folder`.

    Raise BadInput or Unavailable if the source no longer holds the series as it was run.
    """
    only = [f"{key}={getattr(cell, key)}" for key in ("case", "block", "device", "config")]
    with open_investigation(find_series(only), backend, folder, machine=cell.machine) as investigation:
        was = run.header.cases.get(cell.case)
        if was is not None and investigation.case.hashes != was.hashes:
            raise Unavailable(f"the files of {cell.case} have changed since")
        yield investigation


def as_it_was(stored: CellResult, newest: CellResult, investigation: Investigation) -> Cell:
    """Return a stored cell as one that can be run, with the same Python and packages. Raise Unavailable."""
    assert stored.environment is not None
    planned = _planned(stored, investigation) or _planned(newest, investigation)
    for spec in _candidates(planned, stored, stored.environment, investigation) if planned else ():
        assert planned is not None
        cell = replace(planned, version=stored.version, settings=stored.settings, environment=spec)
        with suppress(Unavailable):
            if _is_same(
                investigation.backend.executor_for(investigation.assign(cell)).info, stored.environment
            ):
                return cell
    raise Unavailable(f"the environment that {stored.block} {stored.version} had can't be made again")


def _planned(stored: CellResult, investigation: Investigation) -> Cell | None:
    is_named = stored.version is not None and f"/{stored.version}/" in stored.id
    try:
        return investigation.series.cell(str(stored.version) if is_named else stored.requested)
    except BadInput:
        return None


def _candidates(
    planned: Cell, stored: CellResult, was: EnvironmentInfo, investigation: Investigation
) -> Iterator[EnvironmentSpec]:
    spec = planned.environment
    # The cache may still hold a nightly build that its index has dropped.
    python = investigation.backend.cache.environments / Path(was.cached_as or "none").name / "bin" / "python"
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
