"""Gathers the data that the page's scripts draw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from harness.domain.changes import Change
from harness.domain.results import Run
from harness.domain.status import FAILURES, STATUSES
from harness.report.changes import change_sentence
from harness.report.html.attachments import attachments
from harness.report.html.history import cell_histories
from harness.report.html.packing import packed
from harness.report.html.tables import tables
from harness.report.rerun import run_command, selections


def payload(run: Run, history: Iterable[Run], changes: Sequence[Change]) -> dict[str, Any]:
    """Return the cells, tables, history and attachments that are embedded in the page as JSON."""
    unexpected = {cell.id for cell in run.unexpected}
    urgent = unexpected | {change.id for change in changes if change.regression and change.id}
    changed: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for change in changes:
        changed[change.id].append(
            {
                "kind": change.kind,
                "regression": change.regression,
                "sentence": change_sentence(change),
                "differences": change.differences,
            }
        )
    by_priority = sorted(run.cells, key=lambda cell: (cell.id not in urgent, cell.status not in FAILURES))
    attached = attachments(run.folder, by_priority)
    nights, tracks = cell_histories(run, history)
    records = (
        {
            **cell.model_dump(exclude={"key"}),
            **vars(attached[cell.id]),
            "unexpected": cell.id in unexpected,
            "changes": changed.get(cell.id, []),
            "selection": " ".join(selection),
            "nights": track.statuses,
            "releases": track.releases,
        }
        for cell, track, selection in zip(run.cells, tracks, selections(run), strict=True)
    )
    return {
        "cells": packed(records),
        "tables": tables(run, urgent),
        "nights": nights,
        "cases": run.header.cases,
        "host": run.header.host,
        "machines": run.header.machines,
        "command": run_command(run.header),
        "statuses": STATUSES,
        "failures": sorted(FAILURES),
        "left_out": sum(len(each.left_out) for each in attached.values()),
    }
