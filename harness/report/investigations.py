"""Renders a bisection or a diagnosis in each output format."""

from __future__ import annotations

import json

from harness.domain.investigation import Bisection, Diagnosis
from harness.domain.results import SCHEMA
from harness.report import bisection, diagnosis
from harness.report.formats import as_csv, listing
from harness.report.page_parts import Page
from harness.report.text import capitalised, one_line, sentence

SHARING = "The folder holds your weights and tensors, so check that you may share them."
ATTEMPT_COLUMNS = ("version", "change", "status", "median_ms", "baseline_ms", "message")


def render_bisection(found: Bisection, output_format: str) -> str:
    """Return what `bisect` prints."""
    if output_format == "json":
        return _json(found)
    if output_format == "csv":
        return as_csv(
            [each.model_dump() for each in found.releases],
            ("version", "date", "status", "symptom", "message", "median_ms"),
        )
    page = Page(output_format)
    captions = [f"Reference: {found.reference}", *map(capitalised, found.notes)]
    parts = [
        page.section(bisection.title_of(found.series), list(map(sentence, captions)), bullet=""),
        page.lines(bisection.sentences(found)),
        listing(bisection.strip(found), bisection.STRIP_HEADERS, output_format),
        page.lines(_internal_error(found), bullet=""),
        f"{bisection.tally(found)}\n{page.path('Results and logs', found.run)}",
    ]
    return "\n\n".join(filter(None, parts))


def render_diagnosis(found: Diagnosis, output_format: str) -> str:
    """Return what `diagnose` prints."""
    if output_format == "json":
        return _json(found)
    if output_format == "csv":
        attempts = (*found.cures, *found.false_cures, *found.pairs)
        rows = [{**(dumped := each.model_dump()), **(dumped.get("cost") or {})} for each in attempts]
        return as_csv(rows, ATTEMPT_COLUMNS)
    page = Page(output_format)
    reference = [sentence(f"Reference: {found.cell.reference}")] if found.cell.reference else []
    parts = [
        page.section(bisection.title_of(found.series), reference + diagnosis.what_happens(found), bullet="")
    ]
    if found.releases is not None:
        parts.append(page.section("Releases", bisection.sentences(found.releases)))
        parts.append(listing(bisection.strip(found.releases), bisection.STRIP_HEADERS, output_format))
    if found.reproducer is not None:
        made = [*diagnosis.reduction(found), *diagnosis.script_checks(found), SHARING]
        parts.append(page.section("Workarounds", diagnosis.workarounds(found)))
        parts.append(
            page.section("Reproducer", made)
            + "\n"
            + page.path("- The report", f"{found.reproducer}/issue.md")
        )
    elif found.not_reduced is not None:
        parts.append(page.section("Workarounds", diagnosis.workarounds(found)))
        parts.append(page.section("Reproducer", [sentence(f"None was written: {found.not_reduced}")]))
    parts.append(page.section("Notes", diagnosis.notes(found)))
    parts.append(page.lines(_internal_error(found), bullet=""))
    return "\n\n".join(filter(None, [*parts, page.path("Results and logs", found.run)]))


def _internal_error(found: Bisection | Diagnosis) -> list[str]:
    if found.internal_error is None:
        return []
    cause = one_line(found.internal_error.partition("\n")[0])
    return [sentence(f"This answer is incomplete, because infermatrix itself failed in {cause}")]


def _json(found: Bisection | Diagnosis) -> str:
    return json.dumps({"schema": SCHEMA, **found.model_dump(mode="json")}, indent=1, allow_nan=False)
