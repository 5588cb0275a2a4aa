"""Every output format. pandas is imported only by those that need it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from harness.domain.results import SCHEMA, CellIdentity, CellResult, Run
from harness.report.text import counted, markdown, no_formula, one_line

LISTED = ("id", "case", "block", "framework", "package", "requested", "version", "device", "config")
CSV_COLUMNS = (
    *LISTED,
    *("host", "hardware", "placement", "status", "known", "stage", "symptoms", "precision", "threads"),
    *("median_ms", "p90_ms", "reference", "message"),
)


def render_run(run: Run, output_format: str, colour: bool) -> str:
    if output_format == "json":
        header = run.header.model_dump(mode="json", exclude={"schema_version", "planned"})
        return _json(run.folder, run.cells, **header)
    if output_format == "csv":
        return _csv([_flat(cell) for cell in run.cells], CSV_COLUMNS)
    from harness.report.pages import markdown_page, terminal_page

    return markdown_page(run) if output_format == "markdown" else terminal_page(run, colour)


def render_plan(cells: Sequence[CellIdentity], output_format: str) -> str:
    if output_format == "json":
        return _json(None, cells)
    if output_format == "csv":
        return _csv([cell.model_dump() for cell in cells], LISTED)
    from tabulate import tabulate

    escape, style = (markdown, "github") if output_format == "markdown" else (one_line, "simple")
    rows = [[escape(text) for text in (cell.id, cell.package, cell.requested)] for cell in cells]
    table = tabulate(
        rows, ("case/block/version/device/config", "package", "requested"), style, disable_numparse=True
    )
    return f"{table}\n\n{counted(len(cells), 'cell')}."


def _json(folder: str | None, cells: Sequence[CellIdentity], **header: Any) -> str:
    listed = [cell.model_dump(mode="json") for cell in cells]
    return json.dumps({"schema": SCHEMA, "run": folder, **header, "cells": listed}, indent=1, allow_nan=False)


def _flat(cell: CellResult) -> dict[str, Any]:
    latency = cell.latency.model_dump() if cell.latency else {}
    return {**cell.model_dump(), **latency, "symptoms": " ".join(cell.symptoms)}


def _csv(rows: list[dict[str, Any]], columns: Sequence[str]) -> str:
    import pandas as pd

    safe_rows = [[no_formula(row.get(column)) for column in columns] for row in rows]
    return pd.DataFrame(safe_rows, columns=list(columns), dtype=object).to_csv(index=False).rstrip("\n")
