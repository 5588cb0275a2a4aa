"""Telling apart the cells of a run of several machines, in as few words as will do."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from harness.domain.machines import is_described
from harness.domain.results import CellResult, HostInfo, Run
from harness.report.text import counted, joined, one_line

Place = tuple[str, str]
"""A machine's key; and the host, where hosts that share the key ran the same cells."""
Key = TypeVar("Key", bound=Hashable)
MOST_FEATURES = 3
DIGEST_DIGITS = 12


def grouped(cells: Iterable[CellResult], key: Callable[[CellResult], Key]) -> dict[Key, list[CellResult]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return dict(groups)


def lacks_device(cell: CellResult) -> bool:
    # Where only the worker could tell, the stage is another, and no card is named.
    return cell.status == "unavailable" and (cell.stage == "device" or cell.hardware is None)


def settings_of(cell: CellResult) -> str:
    return json.dumps(cell.settings, sort_keys=True, ensure_ascii=False)


def image_of(cell: CellResult) -> str:
    digest = cell.environment.image_digest if cell.environment else None
    return f"image {digest.rpartition(':')[2][:DIGEST_DIGITS]}" if digest else "no image"


def features_apart(features: Sequence[Iterable[str]]) -> list[str]:
    """Each instruction set, by what it has that some other lacks."""
    sets = list(map(set, features))
    common, every = set.intersection(*sets), set.union(*sets)
    return [_few("with", each - common) or _few("without", every - each) for each in sets]


def _few(lead: str, names: set[str]) -> str:
    listed, rest = sorted(names)[:MOST_FEATURES], len(names) - MOST_FEATURES
    return f"{lead} {' '.join(listed)}" + (f" and {rest} more" if rest > 0 else "") if names else ""


def machines_named(run: Run) -> str:
    """Every machine of a run, with its hosts where there are several."""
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
    """In a run of one machine, devices and configs keep their plain names."""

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
            for rivals in grouped(group, lambda cell: (cell.host, settings_of(cell))).values():
                self._builds |= _builds_apart(rivals)
        self._names: dict[tuple[str, str, Place], str] = {}
        on_devices = grouped(cells if self.are_several else [], lambda cell: (cell.block, cell.device))
        for (block, device), group in on_devices.items():
            names = self._told_apart(grouped(group, self.of), device)
            self._names |= {(block, device, place): name for place, name in names.items()}

    def of(self, cell: CellResult) -> Place:
        return (cell.machine or "", cell.host if cell.machine in self._split else "")

    def device(self, cell: CellResult) -> str:
        name = self._names.get((cell.block, cell.device, self.of(cell)))
        return one_line(f"{cell.device} ({name})") if name else cell.device

    def config(self, cell: CellResult) -> str:
        """With its settings, where the runs gave one name to different ones."""
        is_ambiguous = (cell.case, cell.block, cell.config) in self._ambiguous
        return one_line(f"{cell.config} {settings_of(cell)}") if is_ambiguous else cell.config

    def build(self, cell: CellResult) -> str:
        """Empty, unless one host ran this cell in several images or packages."""
        return self._builds.get(cell.id, "")

    def _told_apart(self, columns: dict[Place, list[CellResult]], device: str) -> dict[Place, str]:
        samples = {
            place: min(cells, key=lambda cell: (cell.status == "unavailable", cell.hardware is None))
            for place, cells in columns.items()
        }
        hosts = {place: joined(sorted({cell.host for cell in cells})) for place, cells in columns.items()}
        names = {place: cell.hardware or hosts[place] for place, cell in samples.items()}

        def drivers(places: list[Place]) -> list[str]:
            return [f"driver {samples[each].driver}" if samples[each].driver else "" for each in places]

        def instruction_sets(places: list[Place]) -> list[str]:
            machines = [self._run.machine_of(samples[each]) for each in places]
            if device != "cpu" or not all(map(is_described, machines)):
                return [""] * len(places)
            return features_apart([each.cpu_features for each in machines])

        qualifiers: tuple[Callable[[list[Place]], list[str]], ...] = (
            drivers,
            instruction_sets,
            lambda places: [hosts[each] for each in places],
            lambda places: [f"machine {key}" for key, _ in places],
        )
        for qualifier in qualifiers:
            namesakes = defaultdict(list)
            for place, name in names.items():
                namesakes[name].append(place)
            for name, places in namesakes.items():
                if len(set(words := qualifier(places))) > 1:
                    for place, word in zip(places, words, strict=True):
                        names[place] = f"{name}, {word}" if word else name
        return names


def _builds_apart(rivals: Sequence[CellResult]) -> dict[str, str]:
    if len(rivals) == 1:
        return {}
    by_image = len(set(map(image_of, rivals))) == len(rivals)
    return {cell.id: image_of(cell) if by_image else f"{cell.package}, {image_of(cell)}" for cell in rivals}
