"""Renders a run in any format, and writes the JSON, the CSV and the simple lists that commands share."""

from __future__ import annotations

import csv
import io
import json
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from harness.domain.results import SCHEMA, CellIdentity, CellResult, Run
from harness.log import log_duration
from harness.report.run_formats import RUN_FORMATS, RenderOptions, RunRenderer
from harness.report.text import counted, markdown, no_formula, one_line

LISTED = ("id", "case", "block", "framework", "package", "requested", "version", "device", "config")
# The columns of the CSV and of the DataFrame, in order, each with its pandas dtype.
CELL_COLUMNS: dict[str, str] = {
    **dict.fromkeys((*LISTED, "host", "hardware", "placement", "status"), "string"),
    "known": "bool",
    **dict.fromkeys(("stage", "symptoms", "precision"), "string"),
    "threads": "Int64",
    **dict.fromkeys(("median_ms", "p90_ms"), "float64"),
    **dict.fromkeys(("reference", "message"), "string"),
    **dict.fromkeys(("p99_ms", "load_ms", "compile_ms", "first_ms", "peak_memory_mb"), "float64"),
    "speed": "string",
    "speed_ratio": "float64",
    **dict.fromkeys(("driver", "machine"), "string"),
    **dict.fromkeys(("relative_error", "cosine", "top1_agreement", "noise"), "float64"),
}


def render_run(run: Run, output_format: str, colour: bool, history: Iterable[Run] = ()) -> Iterator[str]:
    """Yield the report of a run in pieces. `output_format` is a key of `RUN_FORMATS`."""
    renderer: RunRenderer = pkgutil.resolve_name(RUN_FORMATS[output_format].renderer)
    with log_duration("wrote the %s report", output_format):
        yield from renderer(run, RenderOptions(colour, history))


def render_json(run: Run, options: RenderOptions) -> Iterator[str]:
    """Yield the run's JSON document, one case or cell at a time."""
    header = run.header.model_dump(mode="json", exclude={"schema_version", "planned", "cases"})
    cases = ((name, info.model_dump(mode="json")) for name, info in run.header.cases.items())
    return _json(run.folder, run.cells, header, cases)


def render_csv(run: Run, options: RenderOptions) -> Iterator[str]:
    """Yield a header line, and then one line for each cell."""
    return csv_lines(map(cell_row, run.cells), list(CELL_COLUMNS))


def render_plan(cells: Sequence[CellIdentity], output_format: str) -> str:
    """Return the cells that `--dry-run` lists."""
    if output_format == "json":
        return "".join(_json(None, cells, {}, None)).rstrip()
    if output_format == "csv":
        return as_csv([cell.model_dump() for cell in cells], LISTED)
    rows = [[cell.id, cell.package, cell.requested] for cell in cells]
    table = listing(rows, ("case/block/version/device/config", "package", "requested"), output_format)
    return f"{table}\n\n{counted(len(cells), 'cell')}."


def render_checks(checks: list[dict[str, Any]], output_format: str) -> str:
    """Return the checks that `doctor` made."""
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
    """Return a table of plain text, for a terminal or as Markdown."""
    from tabulate import tabulate

    if output_format == "markdown":
        return tabulate([list(map(markdown, row)) for row in rows], headers, "github", disable_numparse=True)
    lines = [list(map(one_line, row)) for row in rows]
    return tabulate(lines, headers, disable_numparse=True, maxcolwidths=widths)


def _json(
    folder: str | None,
    cells: Iterable[CellIdentity],
    header: dict[str, Any],
    cases: Iterable[tuple[str, Any]] | None,
) -> Iterator[str]:
    """Yield the JSON document in pieces, with the cases and the cells serialised one at a time."""

    def members(texts: Iterable[str]) -> Iterator[str]:
        for position, text in enumerate(texts):
            yield ("," if position else "") + "\n  " + text.replace("\n", "\n  ")

    def dumped(value: Any) -> str:
        return json.dumps(value, indent=1, allow_nan=False)

    yield dumped({"schema": SCHEMA, "run": folder, **header}).removesuffix("\n}")
    if cases is not None:
        yield from chain([',\n "cases": {'], members(f"{dumped(k)}: {dumped(v)}" for k, v in cases), ["\n }"])
    yield ',\n "cells": ['
    yield from members(dumped(cell.model_dump(mode="json")) for cell in cells)
    yield "\n ]\n}\n"


def cell_row(cell: CellResult) -> dict[str, Any]:
    """Flatten a cell to one value for each of `CELL_COLUMNS`."""
    latency = cell.latency.model_dump(exclude={"host"}) if cell.latency else {}
    if cell.latency and (speed := cell.latency.versus_previous):
        latency |= {"speed": speed.verdict, "speed_ratio": speed.ratio}
    values = {**vars(cell), **latency, **cell.worst_metrics(), "symptoms": " ".join(cell.symptoms)}
    return {column: values.get(column) for column in CELL_COLUMNS}


def csv_lines(rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> Iterator[str]:
    """Yield a header and the rows, with their text escaped so that a spreadsheet can't run it."""
    for values in chain([columns], ([no_formula(row.get(column)) for column in columns] for row in rows)):
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(values)
        yield line.getvalue()


def as_csv(rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> str:
    """Return the whole CSV as one string, with no newline at its end."""
    return "".join(csv_lines(rows, columns)).rstrip("\n")
