"""Chooses the cells that a merged run keeps, and their ids. The order of the runs makes no difference."""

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


class PlannedCell(NamedTuple):
    """A cell as it was planned on one host."""

    base_id: str
    machine: str
    host: str
    framework: str
    settings: str


class ResultKey(NamedTuple):
    """A planned cell with the build that ran it. Results with the same key are of the same cell."""

    planned: PlannedCell
    build: tuple[str, str | None, str | None]
    """The package, its version and the image's digest. Cells with the same id can differ in these."""


@dataclass(frozen=True)
class Candidate:
    """A result that the merged run may keep, with the run that it comes from."""

    cell: CellResult
    key: ResultKey
    machine: HostInfo
    source: PortableRun
    keys_of_source: Mapping[str, ResultKey]

    @property
    def origin(self) -> Origin:
        return self.source.origins[self.cell.id]


def candidates_of(source: PortableRun) -> list[Candidate]:
    """Return a candidate for each cell of a run."""
    found = []
    keys: dict[str, ResultKey] = {}
    for cell in source.run.cells:
        machine = real_machine(source.run, cell)
        base_id = cell.id.partition(f"@{cell.machine}")[0] if cell.machine else cell.id
        settings = json.dumps(cell.settings, sort_keys=True)
        planned = PlannedCell(base_id, machine_key(machine), cell.host, cell.framework, settings)
        digest = cell.environment.image_digest if cell.environment else None
        keys[cell.id] = ResultKey(planned, (cell.package, cell.version, digest))
        found.append(Candidate(cell, keys[cell.id], machine, source, keys))
    return found


def merged_cells(candidates: Sequence[Candidate], warn: Warn) -> list[tuple[CellResult, Candidate]]:
    """Return each cell as the merged run stores it, with the candidate that it was made from."""
    kept = _winners(candidates, warn)
    ids = _ids([each.key for each in kept])
    return sorted(((_renamed(each, ids), each) for each in kept), key=lambda pair: _order(pair[0]))


def _winners(candidates: Iterable[Candidate], warn: Warn) -> list[Candidate]:
    """Keep the best result for each key, and warn if that replaces a different verdict."""
    by_key: dict[ResultKey, list[Candidate]] = defaultdict(list)
    for each in candidates:
        by_key[each.key].append(each)
    winners = [group[0] if len(group) == 1 else max(group, key=_precedence) for group in by_key.values()]
    overturned = [
        (winner, loser)
        for winner in winners
        for loser in by_key[winner.key]
        if loser.cell.status not in (winner.cell.status, "unavailable")
    ]
    if overturned:
        winner, loser = overturned[0]
        warn(
            f"later runs changed {len(overturned)} of the verdicts, such as "
            f"{winner.cell.id} on {winner.cell.host}: {loser.cell.status} in {loser.origin.run}, "
            f"{winner.cell.status} in {winner.origin.run}"
        )
    answered = {each.key.planned for each in winners if each.cell.status != "unavailable"}
    # An unavailable cell with no environment has no known build, so a verdict from any build replaces it.
    return [
        each
        for each in winners
        if each.cell.status != "unavailable" or each.cell.environment or each.key.planned not in answered
    ]


def _precedence(each: Candidate) -> tuple[bool, tuple[str, ...], str]:
    """Rank a verdict above `unavailable`, and then a later run above an earlier one."""
    renamed = {"versus_previous": {"against"}, "versus_cpu": {"against"}}
    # Ties are settled by fields that merging does not change, so that merging again gives the same result.
    content = each.cell.model_dump_json(
        exclude={"id": True, "machine": True, "folder": True, "latency": renamed}
    )
    return (each.cell.status != "unavailable", each.origin.recency, content)


def _ids(keys: Sequence[ResultKey]) -> dict[ResultKey, str]:
    """Give each key its shortest unique id. If several would share an id, they all get a longer one."""
    on_machine: dict[str, dict[str, list[ResultKey]]] = defaultdict(lambda: defaultdict(list))
    for key in keys:
        on_machine[f"{key.planned.base_id}@{key.planned.machine}"][key.planned.host].append(key)
    ids = {}
    for short, hosts in on_machine.items():
        for host, variants in hosts.items():
            named = f"{short}-{host}" if len(hosts) > 1 else short
            for key in variants:
                ids[key] = f"{named}+{hash_values(key)[:8]}" if len(variants) > 1 else named
    return ids


def _renamed(each: Candidate, ids: Mapping[ResultKey, str]) -> CellResult:
    identity = ids[each.key]
    return each.cell.model_copy(
        update={
            "id": identity,
            "machine": each.key.planned.machine,
            "folder": f"{CELLS_FOLDER}/{safe_name(identity)}",
            "latency": each.cell.latency and _relinked(each.cell.latency, each.keys_of_source, ids),
        }
    )


def _relinked(latency: Latency, keys: Mapping[str, ResultKey], ids: Mapping[ResultKey, str]) -> Latency:
    """Update the ids in a cell's speed comparisons. The comparisons themselves stay as they were measured."""

    def relinked(change: SpeedChange | None) -> SpeedChange | None:
        if change is None or (key := keys.get(change.against)) is None:
            return change
        return change.model_copy(update={"against": ids.get(key, change.against)})

    return latency.model_copy(
        update={
            "versus_previous": relinked(latency.versus_previous),
            "versus_cpu": relinked(latency.versus_cpu),
        }
    )


def _order(cell: CellResult) -> tuple[object, ...]:
    config, device = (cell.config != "default", cell.config), (cell.device != "cpu", cell.device)
    return (cell.case, cell.block, config, versions.sort_key(cell.version), device, cell.id)
