"""Which cells a merged run keeps, and under which ids. Nothing here depends on the order of the runs."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness import versions
from harness.domain.machines import machine_key, real_machine
from harness.domain.results import CellResult, HostInfo, Latency, SpeedChange
from harness.files import hash_values
from harness.store.portable import Origin, PortableRun, Warn
from harness.store.reader import CELLS_FOLDER, safe_name


class Question(NamedTuple):
    """What one host was asked."""

    base_id: str
    machine: str
    host: str
    framework: str
    settings: str


class Slot(NamedTuple):
    """Results in one slot are of the same cell."""

    question: Question
    build: tuple[str, str | None, str | None]
    """The package, its version and the image's digest, which an id need not fix."""


@dataclass(frozen=True)
class Candidate:
    cell: CellResult
    slot: Slot
    machine: HostInfo
    source: PortableRun
    slots_of_source: Mapping[str, Slot]

    @property
    def origin(self) -> Origin:
        return self.source.origins[self.cell.id]


def candidates_of(source: PortableRun) -> list[Candidate]:
    found = []
    slots: dict[str, Slot] = {}
    for cell in source.run.cells:
        machine = real_machine(source.run, cell)
        base_id = cell.id.partition(f"@{cell.machine}")[0] if cell.machine else cell.id
        settings = json.dumps(cell.settings, sort_keys=True)
        question = Question(base_id, machine_key(machine), cell.host, cell.framework, settings)
        digest = cell.environment.image_digest if cell.environment else None
        slots[cell.id] = Slot(question, (cell.package, cell.version, digest))
        found.append(Candidate(cell, slots[cell.id], machine, source, slots))
    return found


def merged_cells(candidates: Sequence[Candidate], warn: Warn) -> list[tuple[CellResult, Candidate]]:
    """Each cell as the merged run stores it, with where it came from."""
    kept = _winners(candidates, warn)
    ids = _ids([each.slot for each in kept])
    return sorted(((_renamed(each, ids), each) for each in kept), key=lambda pair: _order(pair[0]))


def _winners(candidates: Iterable[Candidate], warn: Warn) -> list[Candidate]:
    rivals: dict[Slot, list[Candidate]] = defaultdict(list)
    for each in candidates:
        rivals[each.slot].append(each)
    winners = [group[0] if len(group) == 1 else max(group, key=_precedence) for group in rivals.values()]
    overturned = [
        (winner, loser)
        for winner in winners
        for loser in rivals[winner.slot]
        if loser.cell.status not in (winner.cell.status, "unavailable")
    ]
    if overturned:
        winner, loser = overturned[0]
        warn(
            f"later runs replaced {len(overturned)} of the verdicts with another, such as "
            f"{winner.cell.id} on {winner.cell.host}: {loser.cell.status} in {loser.origin.run}, "
            f"{winner.cell.status} in {winner.origin.run}"
        )
    answered = {each.slot.question for each in winners if each.cell.status != "unavailable"}
    # With no environment, a cell can't name its build, and so yields to a verdict from any.
    return [
        each
        for each in winners
        if each.cell.status != "unavailable" or each.cell.environment or each.slot.question not in answered
    ]


def _precedence(each: Candidate) -> tuple[bool, tuple[str, ...], str]:
    renamed = {"versus_previous": {"against"}, "versus_cpu": {"against"}}
    # The last term settles ties, by what merging leaves unchanged.
    content = each.cell.model_dump_json(
        exclude={"id": True, "machine": True, "folder": True, "latency": renamed}
    )
    return (each.cell.status != "unavailable", each.origin.recency, content)


def _ids(slots: Sequence[Slot]) -> dict[Slot, str]:
    """Where several would share an id, all of them get the longer one."""
    on_machine: dict[str, dict[str, list[Slot]]] = defaultdict(lambda: defaultdict(list))
    for slot in slots:
        on_machine[f"{slot.question.base_id}@{slot.question.machine}"][slot.question.host].append(slot)
    ids = {}
    for short, hosts in on_machine.items():
        for host, variants in hosts.items():
            named = f"{short}-{host}" if len(hosts) > 1 else short
            for slot in variants:
                ids[slot] = f"{named}+{hash_values(slot)[:8]}" if len(variants) > 1 else named
    return ids


def _renamed(each: Candidate, ids: Mapping[Slot, str]) -> CellResult:
    identity = ids[each.slot]
    return each.cell.model_copy(
        update={
            "id": identity,
            "machine": each.slot.question.machine,
            "folder": f"{CELLS_FOLDER}/{safe_name(identity)}",
            "latency": each.cell.latency and _relinked(each.cell.latency, each.slots_of_source, ids),
        }
    )


def _relinked(latency: Latency, slots: Mapping[str, Slot], ids: Mapping[Slot, str]) -> Latency:
    """Comparisons stay as they were measured, and no new one is made: only the ids that they name change."""

    def relinked(change: SpeedChange | None) -> SpeedChange | None:
        if change is None or (slot := slots.get(change.against)) is None:
            return change
        return change.model_copy(update={"against": ids.get(slot, change.against)})

    return latency.model_copy(
        update={
            "versus_previous": relinked(latency.versus_previous),
            "versus_cpu": relinked(latency.versus_cpu),
        }
    )


def _order(cell: CellResult) -> tuple[object, ...]:
    config, device = (cell.config != "default", cell.config), (cell.device != "cpu", cell.device)
    return (cell.case, cell.block, config, versions.sort_key(cell.version), device, cell.id)
