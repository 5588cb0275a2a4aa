"""Identifies a machine by the hardware that can change a result, and not by its name."""

from __future__ import annotations

from harness.domain.results import CellResult, Gpu, HostInfo, Run
from harness.files import hash_values


def machine_key(host: HostInfo) -> str:
    """Return a short hash of the CPU, its features and cores, and the GPUs with their drivers."""
    cards = [(gpu.name, gpu.driver) for gpu in host.gpus]
    return hash_values(host.cpu, sorted(host.cpu_features), host.cores, cards)[:8]


UNKNOWN = "unknown"


def real_machine(run: Run, cell: CellResult) -> HostInfo:
    """Return the machine that ran the cell. With a remote container engine, that is not the run's host."""
    stated = run.machine_of(cell)
    return stated if run.header.merged_from or _ran_on(stated, cell, run) else _from_cell(cell)


def is_described(machine: HostInfo) -> bool:
    """Return False if all that is known of the machine is the one device that a cell names."""
    return machine.cores > 0


def _ran_on(stated: HostInfo, cell: CellResult, run: Run) -> bool:
    """Return whether the cell's own record agrees that it ran on the machine that the run states."""
    if cell.device == "cpu" and cell.hardware not in (None, stated.cpu):
        return False
    if cell.machine is None:
        return cell.host == stated.name
    if cell.machine not in run.header.machines and cell.machine != machine_key(stated):
        return False
    # Hosts with the same hardware share a key, so a different name does not mean a different machine.
    in_container = cell.environment is not None and cell.environment.container is not None
    if cell.host == stated.name or not in_container or cell.device == "cpu":
        return True
    return any((gpu.name, gpu.driver) == (cell.hardware, cell.driver) for gpu in stated.gpus)


def _from_cell(cell: CellResult) -> HostInfo:
    """Describe a machine from this cell alone, so that its key does not depend on the rest of the run."""
    host = HostInfo(name=cell.host, platform=UNKNOWN, cpu=UNKNOWN, cores=0)
    if cell.hardware is None:
        return host
    if cell.device == "cpu":
        return host.model_copy(update={"cpu": cell.hardware})
    card = Gpu(
        name=cell.hardware, vendor=UNKNOWN, driver=cell.driver, compute_capability=cell.compute_capability
    )
    return host.model_copy(update={"gpus": [card]})
