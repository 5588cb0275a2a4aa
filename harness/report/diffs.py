"""Renders the changes between two runs in each output format."""

from __future__ import annotations

import json
from pathlib import Path

from harness.domain.changes import Diff
from harness.domain.results import SCHEMA, Run
from harness.report.changes import change_sentence, difference_words, headline
from harness.report.findings import fixed_sentence
from harness.report.formats import as_csv
from harness.report.limits import within_limit
from harness.report.page_parts import Page
from harness.report.pages import markdown_page

MAX_LISTED = 100
COLUMNS = ("kind", "regression", "case", "block", "framework", "device", "config", "version", "old_version")
COLUMNS_AFTER = ("was", "now", "known", "ratio", "id", "message")


def diff_json(diff: Diff) -> str:
    """Return the public JSON of `diff` and `nightly`."""
    return json.dumps({"schema": SCHEMA, **diff.model_dump(mode="json")}, indent=1, allow_nan=False)


def render_diff(diff: Diff, output_format: str) -> str:
    """Return what `diff` prints."""
    if output_format == "json":
        return diff_json(diff)
    if output_format == "csv":
        rows = ({**each.model_dump(), "ratio": each.speed and each.speed.ratio} for each in diff.changes)
        return as_csv(rows, (*COLUMNS, *COLUMNS_AFTER))
    page = Page(output_format)
    changes = [f"{each.kind}: {change_sentence(each)}" for each in diff.changes]
    since = f"Compared with {Path(diff.old).name}: " if diff.old else ""
    parts = [
        page.lines([since + headline(diff)], bullet=""),
        page.lines(_first(changes)),
        page.lines([*map(fixed_sentence, diff.fixed_known), *diff.notes]),
        page.section("What else differs", _first(list(map(difference_words, diff.differences)))),
    ]
    return "\n\n".join(filter(None, parts))


def summary_page(run: Run, diff: Diff) -> str:
    """Return the Markdown summary for a CI job. The changes come first, since a long one loses its middle."""
    return within_limit(f"## infermatrix\n\n{render_diff(diff, 'markdown')}\n\n{markdown_page(run)}") + "\n"


def _first(lines: list[str]) -> list[str]:
    more = [f"There are {len(lines) - MAX_LISTED} more in the JSON."] if lines[MAX_LISTED:] else []
    return [*lines[:MAX_LISTED], *more]
