"""The `known` entries that a run has outlived."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from harness.domain.plan import Plan
from harness.domain.results import CellResult, FixedKnown


def fixed_known(plan: Plan, stored: Callable[[str], CellResult], strict: bool) -> list[FixedKnown]:
    """Only where every one of its cells ran and passed: one that could not run may fail still."""
    if not plan.known:
        return []
    planned = {cell.base_id for cell in plan.cells}
    left_out = [cell for cell in plan.every_cell if cell.base_id not in planned]
    # An interpreter's version is learnt only by running it.
    cells = [cell if cell.version else replace(cell, version=stored(cell.id).version) for cell in plan.cells]
    is_resolved = all(cell.version for cell in (*cells, *left_out))
    fixed = []
    for entry in plan.known:
        own = [stored(cell.id) for cell in cells if entry.selector.matches(cell)]
        # A device that this machine never had says nothing either way, if the entry is not about devices.
        own = [cell for cell in own if cell.stage != "device" or "device" in entry.selector.values]
        # Nor is a release that never could run it still failing, unless the run is strict.
        own = [
            cell for cell in own if cell.status != "unsupported" or strict or "unsupported" in entry.statuses
        ]
        has_passed = bool(own) and all(cell.status == "pass" for cell in own)
        is_idle = is_resolved and not any(map(entry.selector.matches, cells))
        if (has_passed or is_idle) and not any(map(entry.selector.matches, left_out)):
            fixed.append(FixedKnown(where=entry.where, reason=entry.reason, cells=len(own)))
    return fixed
