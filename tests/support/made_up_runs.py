"""Builds records of runs that never happened, for the reports' tests and benchmark."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.domain.changes import Change
from harness.domain.results import CellResult, HostInfo, Run, RunHeader

HOST = HostInfo(name="bench", platform="Linux", cpu="Some CPU", cores=8)


def made_cell(version: str | None = "1.0.0", status: str = "pass", **fields: Any) -> CellResult:
    """Return a cell's result, with ordinary values for the fields that are not given."""
    usual = {"case": "net", "block": "onnxruntime", "device": "cpu", "config": "default", "host": HOST.name}
    given = {**usual, "framework": "onnxruntime", "package": "onnxruntime", "requested": version, **fields}
    parts = (given["case"], given["block"], version or given["requested"], given["device"], given["config"])
    identity = "/".join(parts) + (f"@{given['machine']}" if given.get("machine") else "")
    return CellResult(**{"id": identity, "version": version, "status": status, **given})


def made_run(cells: Sequence[CellResult], folder: object = "tonight", day: int = 31, **fields: Any) -> Run:
    """Return a finished run of these cells, dated this day of January 2026."""
    started = f"2026-01-{day:02}T02:00:00+00:00"
    usual = {"infermatrix": "0.1.0", "source": "matrix.yaml", "started": started, "finished": started}
    header = {**usual, "host": HOST, "cases": {}, "planned": [cell.id for cell in cells], **fields}
    return Run(folder=str(folder), header=RunHeader(**header), cells=list(cells))


def made_change(cell: CellResult, kind: str, **fields: Any) -> Change:
    """Return a change of this kind that ends in the given cell."""
    shared = cell.model_dump(
        include={"case", "block", "framework", "device", "config", "id", "version", "message"}
    )
    before = {
        "old_id": cell.id,
        "old_version": cell.version,
        "was": "mismatch" if kind == "fixed" else "pass",
    }
    return Change(**{"kind": kind, "now": cell.status, **shared, **before, **fields})
