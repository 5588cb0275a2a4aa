"""Labels the cells of a run of several machines, in the fewest words that tell them apart."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from harness.domain.machines import is_described
from harness.domain.results import CellResult, HostInfo, Run
from harness.report.text import counted, joined, one_line

MachineId = tuple[str, str]
"""A machine's key, and a host name if several hosts with that key ran the same cells."""
Key = TypeVar("Key", bound=Hashable)
MAX_FEATURES = 3
DIGEST_DIGITS = 12


def grouped(cells: Iterable[CellResult], key: Callable[[CellResult], Key]) -> dict[Key, list[CellResult]]:
    """Group the cells by a key, in order of first appearance."""
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return dict(groups)


def lacks_device(cell: CellResult) -> bool:
    """Return whether the cell is unavailable because its machine does not have the device."""
    # If only the worker could tell that the device is missing, the stage differs, but no hardware is named.
    return cell.status == "unavailable" and (cell.stage == "device" or cell.hardware is None)


def settings_of(cell: CellResult) -> str:
    """Return the cell's settings as JSON that is equal for equal settings."""
    return json.dumps(cell.settings, sort_keys=True, ensure_ascii=False)


def image_of(cell: CellResult) -> str:
    """Name the cell's container image by the start of its digest."""
    digest = cell.environment.image_digest if cell.environment else None
    return f"image {digest.rpartition(':')[2][:DIGEST_DIGITS]}" if digest else "no image"


def features_apart(features: Sequence[Iterable[str]]) -> list[str]:
    """Describe each set of CPU features by what it has, or else lacks, compared with the others."""
    sets = list(map(set, features))
    common, every = set.intersection(*sets), set.union(*sets)
    return [_few("with", each - common) or _few("without", every - each) for each in sets]


def _few(lead: str, names: set[str]) -> str:
    listed, rest = sorted(names)[:MAX_FEATURES], len(names) - MAX_FEATURES
    return f"{lead} {' '.join(listed)}" + (f" and {rest} more" if rest > 0 else "") if names else ""


def machines_named(run: Run) -> str:
    """Describe every machine of a run, with the host names if there are several machines."""
    machines = grouped(run.cells, lambda cell: cell.machine) if run.header.machines else {}
    if not any(machines):
        return _hardware(run.header.host)
    return "; ".join(
        f"{joined(sorted({cell.host for cell in cells}))} ({_hardware(run.machine_of(cells[0]))})"
        for cells in machines.values()
    )


def _hardware(host: HostInfo) -> str:
    cards = list(dict.fromkeys(gpu.name for gpu in host.gpus))
    if not is_described(host):
        return ", ".join(cards) or host.cpu
    return ", ".join([host.cpu, counted(host.cores, "core"), *cards])


class MachineLabels:
    """Labels devices, configs and builds. In a run of one machine, they keep their plain names."""

    def __init__(self, run: Run) -> None:
        self._run = run
        cells = run.cells if any(cell.machine for cell in run.cells) else []
        alike = grouped(cells, lambda cell: (cell.series, cell.version or cell.requested)).values()
        self._split = {group[0].machine for group in alike if len({cell.host for cell in group}) > 1}
        self.are_several = len(set(map(self.of, cells))) > 1
        configs = grouped(cells, lambda cell: (cell.case, cell.block, cell.config))
        self._ambiguous = {key for key, group in configs.items() if len(set(map(settings_of, group))) > 1}
        self._builds: dict[str, str] = {}
        for group in alike:
            for same_cell in grouped(group, lambda cell: (cell.host, settings_of(cell))).values():
                self._builds |= _builds_apart(same_cell)
        self._names: dict[tuple[str, str, MachineId], str] = {}
        on_devices = grouped(cells if self.are_several else [], lambda cell: (cell.block, cell.device))
        for (block, device), group in on_devices.items():
            names = self._told_apart(grouped(group, self.of), device)
            self._names |= {(block, device, machine_id): name for machine_id, name in names.items()}

    def of(self, cell: CellResult) -> MachineId:
        """Return the identity of the machine that ran the cell."""
        return (cell.machine or "", cell.host if cell.machine in self._split else "")

    def device(self, cell: CellResult) -> str:
        """Return the cell's device, with its hardware if the run has several machines."""
        name = self._names.get((cell.block, cell.device, self.of(cell)))
        return one_line(f"{cell.device} ({name})") if name else cell.device

    def config(self, cell: CellResult) -> str:
        """Return the config's name, with its settings if merged runs gave that name different ones."""
        is_ambiguous = (cell.case, cell.block, cell.config) in self._ambiguous
        return one_line(f"{cell.config} {settings_of(cell)}") if is_ambiguous else cell.config

    def build(self, cell: CellResult) -> str:
        """Return the cell's image or package if one host ran the cell in several, and otherwise nothing."""
        return self._builds.get(cell.id, "")

    def _told_apart(self, columns: dict[MachineId, list[CellResult]], device: str) -> dict[MachineId, str]:
        """Name each machine by its hardware, adding the driver, CPU features or host where needed."""
        samples = {
            machine_id: min(cells, key=lambda cell: (cell.status == "unavailable", cell.hardware is None))
            for machine_id, cells in columns.items()
        }
        hosts = {
            machine_id: joined(sorted({cell.host for cell in cells})) for machine_id, cells in columns.items()
        }
        names = {machine_id: cell.hardware or hosts[machine_id] for machine_id, cell in samples.items()}

        def drivers(machine_ids: list[MachineId]) -> list[str]:
            return [f"driver {samples[each].driver}" if samples[each].driver else "" for each in machine_ids]

        def instruction_sets(machine_ids: list[MachineId]) -> list[str]:
            machines = [self._run.machine_of(samples[each]) for each in machine_ids]
            if device != "cpu" or not all(map(is_described, machines)):
                return [""] * len(machine_ids)
            return features_apart([each.cpu_features for each in machines])

        qualifiers: tuple[Callable[[list[MachineId]], list[str]], ...] = (
            drivers,
            instruction_sets,
            lambda machine_ids: [hosts[each] for each in machine_ids],
            lambda machine_ids: [f"machine {key}" for key, _ in machine_ids],
        )
        for qualifier in qualifiers:
            by_name = defaultdict(list)
            for machine_id, name in names.items():
                by_name[name].append(machine_id)
            for name, machine_ids in by_name.items():
                if len(set(words := qualifier(machine_ids))) > 1:
                    for machine_id, word in zip(machine_ids, words, strict=True):
                        names[machine_id] = f"{name}, {word}" if word else name
        return names


def _builds_apart(same_cell: Sequence[CellResult]) -> dict[str, str]:
    if len(same_cell) == 1:
        return {}
    by_image = len(set(map(image_of, same_cell))) == len(same_cell)
    return {
        cell.id: image_of(cell) if by_image else f"{cell.package}, {image_of(cell)}" for cell in same_cell
    }
