"""Finds the releases that lost support for a model, which only a whole series of cells can show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from harness import versions
from harness.domain.results import CellResult
from harness.domain.status import RAN_ON_DEVICE


def lost_support(cells: Iterable[CellResult]) -> Iterator[CellResult]:
    """Yield, as errors, the cells that lack an operator or a format that an older release supported."""
    last_to_run: dict[tuple[str, ...], str] = {}
    for cell in sorted(cells, key=lambda cell: versions.sort_key(cell.version)):
        if cell.version and cell.status in RAN_ON_DEVICE and cell.runs:
            last_to_run[cell.series] = cell.version
        elif (
            cell.status == "unsupported"
            and cell.lack in ("format", "operator")
            and cell.series in last_to_run
        ):
            message = f"{last_to_run[cell.series]} ran this model, and this release can't: {cell.message}"
            yield cell.model_copy(update={"status": "error", "message": message})
