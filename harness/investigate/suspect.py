"""The failing cell, and what it means for another run to fail in the same way."""

from __future__ import annotations

import re
from dataclasses import dataclass

from harness.domain.plan import Cell
from harness.domain.results import CellResult

WRONG_VALUES = ("mismatch", "flaky")
LOADING_STAGES = ("load", "convert", "compile")
SOURCE_LINE = re.compile(r"\w+\.(?:cc|cpp|cu|h|hpp):\d+")
# These name tensors, neighbours, shapes and files, all of which change as a graph is cut.
PARTICULARS = re.compile(r"\S*/\S*|'[^'\n]*'|\"[^\"\n]*\"|\[[^\]\n]*\]|\{[^}\n]*\}|\w*\d\w*")


@dataclass(frozen=True)
class Suspect:
    cell: Cell
    failure: CellResult
    """From one process in which it failed."""
    is_flaky: bool = False

    def fails_alike(self, result: CellResult) -> bool:
        """A wrong value inside a graph may show as another symptom at its end, so any will do."""
        first = self.failure
        if first.status in WRONG_VALUES:
            return result.status in WRONG_VALUES
        if result.status != first.status or (result.stage in LOADING_STAGES) != (
            first.stage in LOADING_STAGES
        ):
            return False
        if first.status in ("error", "unsupported"):
            return gist(result.message or "") == gist(first.message or "")
        return (result.signal == "SIGKILL") == (first.signal == "SIGKILL")


def gist(message: str) -> tuple[set[str], set[str]]:
    """Where it was raised, and in what words."""
    return set(SOURCE_LINE.findall(message)), set(re.findall(r"\w+", PARTICULARS.sub(" ", message)))
