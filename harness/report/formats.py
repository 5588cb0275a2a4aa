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
        return as_csv([_flat(cell) for cell in run.cells], CSV_COLUMNS)
    from harness.report.pages import markdown_page, terminal_page

    return markdown_page(run) if output_format == "markdown" else terminal_page(run, colour)


def render_plan(cells: Sequence[CellIdentity], output_format: str) -> str:
    if output_format == "json":
        return _json(None, cells)
    if output_format == "csv":
        return as_csv([cell.model_dump() for cell in cells], LISTED)
    rows = [[cell.id, cell.package, cell.requested] for cell in cells]
    table = listing(rows, ("case/block/version/device/config", "package", "requested"), output_format)
    return f"{table}\n\n{counted(len(cells), 'cell')}."


def render_checks(checks: list[dict[str, Any]], output_format: str) -> str:
    if output_format == "json":
        return json.dumps({"schema": SCHEMA, "checks": checks}, indent=1)
    if output_format == "csv":
        return as_csv(checks, list(checks[0]))
    details = (". ".join(filter(None, (each["found"], each["cure"]))) for each in checks)
    rows = [[each["topic"], each["name"], "yes" if each["ok"] else "no", next(details)] for each in checks]
    return listing(rows, ("", "", "here", "details"), output_format, widths=[None, None, None, 70])


def listing(
    rows: list[list[str]], headers: Sequence[str], output_format: str, widths: list[int | None] | None = None
) -> str:
    from tabulate import tabulate

    if output_format == "markdown":
        return tabulate([list(map(markdown, row)) for row in rows], headers, "github", disable_numparse=True)
    lines = [list(map(one_line, row)) for row in rows]
    return tabulate(lines, headers, disable_numparse=True, maxcolwidths=widths)


def _json(folder: str | None, cells: Sequence[CellIdentity], **header: Any) -> str:
    listed = [cell.model_dump(mode="json") for cell in cells]
    return json.dumps({"schema": SCHEMA, "run": folder, **header, "cells": listed}, indent=1, allow_nan=False)


def _flat(cell: CellResult) -> dict[str, Any]:
    latency = cell.latency.model_dump() if cell.latency else {}
    return {**cell.model_dump(), **latency, "symptoms": " ".join(cell.symptoms)}


def as_csv(rows: list[dict[str, Any]], columns: Sequence[str]) -> str:
    import pandas as pd

    safe_rows = [[no_formula(row.get(column)) for column in columns] for row in rows]
    return pd.DataFrame(safe_rows, columns=list(columns), dtype=object).to_csv(index=False).rstrip("\n")
