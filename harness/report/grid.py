"""The version-by-device tables: one for each case and block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from harness import versions
from harness.domain.results import CellResult, Run
from harness.report.text import milliseconds, one_line

Paint = Callable[[CellResult], str]


@dataclass(frozen=True)
class Grid:
    title: str
    captions: list[str]
    table: pd.DataFrame


def grids(run: Run, paint: Paint) -> Iterator[Grid]:
    groups: dict[tuple[str, str], list[CellResult]] = defaultdict(list)
    for cell in run.cells:
        groups[cell.case, cell.block].append(cell)
    described = set()
    for (case, block), cells in groups.items():
        captions = [] if case in described else _captions(run, case)
        described.add(case)
        label = block if block == cells[0].framework else f"{block} ({cells[0].framework})"
        yield Grid(one_line(f"{case} on {label}"), captions, _table(cells, paint))


def _captions(run: Run, case: str) -> list[str]:
    references = dict.fromkeys(cell.reference for cell in run.cells if cell.case == case and cell.reference)
    notes = [note[0].upper() + note[1:] for note in run.header.cases[case].notes]
    return [one_line(line) + "." for line in (*(f"Reference: {each}" for each in references), *notes)]


def _table(cells: Sequence[CellResult], paint: Paint) -> pd.DataFrame:
    # A row is a version as typed, since `1.20` may be one patch on the CPU and another on the GPU.
    rows: dict[tuple[str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        typed = cell.version if versions.is_range(cell.requested) and cell.version else cell.requested
        rows[cell.config, typed].append(cell)
    configs = list(dict.fromkeys(cell.config for cell in cells))
    devices = sorted(dict.fromkeys(cell.device for cell in cells), key=lambda device: device != "cpu")
    records = []
    for (config, typed), row in rows.items():
        row.sort(key=lambda cell: devices.index(cell.device))
        version = next((cell.version for cell in row if cell.version), typed)
        texts = {cell.device: _describe(cell, version, paint) for cell in row}
        records.append({"version": one_line(version), "config": config, **texts})
    records.sort(key=lambda record: (configs.index(record["config"]), versions.sort_key(record["version"])))
    columns = ["version", *(["config"] if configs != ["default"] else []), *devices]
    return pd.DataFrame(records, columns=columns).fillna("-")


def _describe(cell: CellResult, row_version: str, paint: Paint) -> str:
    words = paint(cell)
    if cell.status in ("error", "crash", "timeout"):
        words += f" at {cell.stage}"
    elif named := [symptom for symptom in cell.symptoms if symptom != "values"]:
        words += f": {', '.join(named)}"
    if cell.latency is not None:
        words += f"  {milliseconds(cell.latency.median_ms)} / {milliseconds(cell.latency.p90_ms)} ms"
    marks = _marks(cell, row_version)
    return f"{words}  ({', '.join(marks)})" if marks else words


def _marks(cell: CellResult, row_version: str) -> list[str]:
    states = {flag.state for flag in cell.flags}
    marks = {
        "known": cell.known,
        str(cell.version): cell.version not in (None, row_version) and cell.status != "unavailable",
        str(cell.precision): cell.precision is not None
        and (cell.precision, cell.device) != ("f32", "cpu")
        and cell.status != "fallback",
        cell.placement: cell.runs > 0 and cell.placement in ("partial", "unproved"),
        "flag ignored": "ignored" in states,
        "flag unverified": "unverified" in states,
        "machine busy": cell.latency is not None and cell.latency.contended,
    }
    return [mark for mark, applies in marks.items() if applies]
