"""A cell's key is a hash of everything that can change its result. A stored result is reused by its key."""

from __future__ import annotations

from functools import cache

from harness.domain.case import Case
from harness.domain.plan import Cell, ContainerSpec
from harness.domain.reference import Reference
from harness.domain.results import CellResult, HostInfo
from harness.files import code_fingerprint, hash_files, hash_values
from harness.frameworks import FRAMEWORKS

MEASURING_CODE = ("worker", "frameworks", "cases", "execution", "engine", "judge", "domain")
"""The subpackages that measure and judge. A change to a report or a command leaves stored results valid."""


def case_key(case: Case, reference: Reference, host: HostInfo) -> str:
    """Return the part of the key that all the cells of a case share."""
    spec, sets = case.spec, (reference, *reference.further_sets)
    right = [{name: hash_files([path]) for name, path in each.outputs.items()} for each in sets]
    call = (case.model.function, [list(each.inputs) for each in (case, *case.further_sets)])
    judged_by = (reference.description, right, spec.tolerance, spec.timeout_s, spec.compare, spec.outputs)
    return hash_values(code_fingerprint(*MEASURING_CODE), case.hashes, call, judged_by, host.model_dump())


def cell_key(cell: Cell, shared: str, environment_fingerprint: str) -> str:
    """Return a cell's key, given its case's `case_key` and its executor's fingerprint."""
    sandbox = cell.environment.sandbox if isinstance(cell.environment, ContainerSpec) else None
    adapter = _framework_fingerprint(cell.framework)
    return hash_values(shared, adapter, environment_fingerprint, cell.device, cell.settings, sandbox)


def is_reusable(result: CellResult) -> bool:
    """Return whether a stored result still holds if its key does.

    A kill or a missing part may not recur. Lost support depends on other cells, so it is judged afresh.
    """
    is_the_machines = result.status == "unavailable" or result.signal == "SIGKILL"
    return result.key is not None and not is_the_machines and result.lack is None


@cache
def _framework_fingerprint(name: str) -> str:
    """Hash a framework's own code, which for a plugin lies outside this package."""
    return hash_files(sorted(FRAMEWORKS[name].folder.rglob("*.py")))
