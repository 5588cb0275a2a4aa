"""A cell's key: a hash of everything that can change its result."""

from __future__ import annotations

from harness.domain.case import Case, Reference
from harness.domain.plan import Cell, ContainerSpec
from harness.domain.results import CellResult, HostInfo
from harness.files import code_fingerprint, hash_files, hash_values


def case_key(case: Case, reference: Reference, host: HostInfo) -> str:
    """The part that a case's cells share."""
    spec, sets = case.spec, (reference, *reference.further_sets)
    right = [{name: hash_files([path]) for name, path in each.outputs.items()} for each in sets]
    call = (case.model.function, [list(each.inputs) for each in (case, *case.further_sets)])
    judged_by = (reference.description, right, spec.tolerance, spec.timeout_s, spec.compare, spec.outputs)
    return hash_values(code_fingerprint(), case.hashes, call, judged_by, host.model_dump())


def cell_key(cell: Cell, shared: str, environment_fingerprint: str) -> str:
    sandbox = cell.environment.sandbox if isinstance(cell.environment, ContainerSpec) else None
    return hash_values(shared, environment_fingerprint, cell.device, cell.settings, sandbox)


def is_reusable(result: CellResult) -> bool:
    """A kill or a missing part may not recur. Lost support depends on other cells, and is judged afresh."""
    is_the_machines = result.status == "unavailable" or result.signal == "SIGKILL"
    return result.key is not None and not is_the_machines and result.lack is None
