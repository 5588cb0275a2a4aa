"""Warns when the cells of one case were not all judged in the same way, as can happen in a merged run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harness.domain.results import CellResult, OutputResult, Run
from harness.report.machine_labels import grouped
from harness.report.text import joined

MAX_LISTED = 4


def reference_findings(run: Run) -> Iterator[str]:
    """Yield a sentence for each case whose cells had different references or tolerances."""
    for case, cells in grouped((cell for cell in run.cells if cell.machine), lambda cell: cell.case).items():
        if references := _references(cells):
            yield f"The cells of {case} were judged against different references: {references}."
        if tolerances := _tolerances(cells):
            yield f"The cells of {case} were judged with different tolerances: {tolerances}."


def _references(cells: Sequence[CellResult]) -> str | None:
    # Each input set has its own reference.
    hosts: dict[int, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for cell in cells:
        if cell.reference:
            hosts[cell.input_set][f'"{cell.reference}"'].add(cell.host)
    return next((_listed(each) for each in hosts.values() if len(each) > 1), None)


def _tolerances(cells: Sequence[CellResult]) -> str | None:
    # Only cells of the same precision are compared, since a coarser one is meant to get a wider tolerance.
    hosts: dict[tuple[str, str | None, int], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for cell in cells:
        for output in cell.outputs:
            if rule := _rule(output):
                hosts[output.name, cell.precision, cell.input_set][rule].add(cell.host)
    return next((f"for '{key[0]}', {_listed(each)}" for key, each in hosts.items() if len(each) > 1), None)


def _rule(output: OutputResult) -> str | None:
    if output.comparison != "elementwise":
        return output.comparison
    if output.tolerance is None:
        return None
    # The figures are rounded, because a default depends on the reference, whose last bits may differ.
    return f"rtol {output.tolerance.rtol:.3g} and atol {output.tolerance.atol:.3g}"


def _listed(hosts: Mapping[str, set[str]]) -> str:
    is_one_host = len(set().union(*hosts.values())) == 1
    parts = [what if is_one_host else f"{what} on {joined(sorted(names))}" for what, names in hosts.items()]
    return "; ".join(parts[:MAX_LISTED]) + ("; and more" if parts[MAX_LISTED:] else "")
