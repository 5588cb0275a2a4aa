"""The failing cell, and what it means for another run to fail in the same way."""

from __future__ import annotations

from dataclasses import dataclass

from harness.domain.plan import Cell
from harness.domain.results import CellResult
from harness.error_signature import is_same_error

WRONG_OUTPUTS = ("mismatch", "flaky")
LOADING_STAGES = ("load", "convert", "compile")


@dataclass(frozen=True)
class FailingCell:
    """The cell that is being diagnosed, and how it failed."""

    cell: Cell
    failure: CellResult
    """The result of one process in which it failed."""
    is_flaky: bool = False

    def fails_alike(self, result: CellResult) -> bool:
        """Return whether `result` shows the same failure.

        Any wrong values count, because a fault inside a graph may show as another symptom at its end.
        """
        first = self.failure
        if first.status in WRONG_OUTPUTS:
            return result.status in WRONG_OUTPUTS
        if result.status != first.status or (result.stage in LOADING_STAGES) != (
            first.stage in LOADING_STAGES
        ):
            return False
        if first.status in ("error", "unsupported"):
            return is_same_error(result.message or "", first.message or "")
        return (result.signal == "SIGKILL") == (first.signal == "SIGKILL")
