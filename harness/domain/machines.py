"""Telling machines apart by what can change a result, and not by their names."""

from __future__ import annotations

from harness.domain.results import CellResult, Gpu, HostInfo, Run
from harness.files import hash_values


def machine_key(host: HostInfo) -> str:
    cards = [(gpu.name, gpu.driver) for gpu in host.gpus]
    return hash_values(host.cpu, sorted(host.cpu_features), host.cores, cards)[:8]


UNKNOWN = "unknown"


def real_machine(run: Run, cell: CellResult) -> HostInfo:
    stated = run.machine_of(cell)
    return stated if run.header.merged_from or _ran_on(stated, cell, run) else _from_cell(cell)


def is_described(machine: HostInfo) -> bool:
    """False where nothing is known beyond the one device that a cell names."""
    return machine.cores > 0


def _ran_on(stated: HostInfo, cell: CellResult, run: Run) -> bool:
    if cell.device == "cpu" and cell.hardware not in (None, stated.cpu):
        return False
    if cell.machine is None:
        return cell.host == stated.name
    if cell.machine not in run.header.machines and cell.machine != machine_key(stated):
        return False
    # Hosts that are alike share a key, so another name proves nothing.
    in_container = cell.environment is not None and cell.environment.container is not None
    if cell.host == stated.name or not in_container or cell.device == "cpu":
        return True
    return any((gpu.name, gpu.driver) == (cell.hardware, cell.driver) for gpu in stated.gpus)


def _from_cell(cell: CellResult) -> HostInfo:
    """From this cell alone, so that the key does not depend on what else was in the run."""
    host = HostInfo(name=cell.host, platform=UNKNOWN, cpu=UNKNOWN, cores=0)
    if cell.hardware is None:
        return host
    if cell.device == "cpu":
        return host.model_copy(update={"cpu": cell.hardware})
    card = Gpu(
        name=cell.hardware, vendor=UNKNOWN, driver=cell.driver, compute_capability=cell.compute_capability
    )
    return host.model_copy(update={"gpus": [card]})
