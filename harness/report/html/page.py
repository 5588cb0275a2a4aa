"""Fills the page's template, with its style, scripts and data inlined so that the file stands alone."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import jinja2
from markupsafe import Markup

from harness.domain.changes import Diff
from harness.domain.results import Run
from harness.domain.status import STATUSES
from harness.report.changes import change_sentence
from harness.report.findings import findings, tally
from harness.report.html.packing import clean, script_json
from harness.report.html.payload import payload
from harness.report.run_formats import RenderOptions
from harness.report.text import counted

# These scripts are joined into one module, in this order.
SCRIPTS = ("elements", "cells", "grid", "latency", "history", "panel", "filters", "main")
MAX_CHANGES = 300


def render_html(run: Run, options: RenderOptions) -> Iterator[str]:
    """Yield the report for `--format html`."""
    yield html_page(run, options.history)


def html_page(run: Run, history: Iterable[Run] = (), diff: Diff | None = None) -> str:
    """Return the page. `history` has the earlier runs of the same source, oldest first. It is read once."""
    changes = sorted(diff.changes if diff else [], key=lambda change: not change.regression)
    data = payload(run, history, changes)
    style, script = _asset("style.css"), "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    counts = Counter(cell.status for cell in run.cells)
    positions = {cell.id: position for position, cell in enumerate(run.cells)}
    templates = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.from_string(_asset("page.html.j2")).render(
        run=run,
        header=run.header,
        title=PurePath(run.header.source).name,
        run_name=PurePath(run.folder).name,
        verdict=_verdict(run, diff),
        tally=tally(run),
        findings=findings(run),
        counts={status: counts[status] for status in STATUSES if counts[status]},
        diff=diff,
        changes=[
            (each, change_sentence(each), positions.get(each.id or "")) for each in changes[:MAX_CHANGES]
        ],
        fixed_known=list(dict.fromkeys([*run.header.fixed_known, *(diff.fixed_known if diff else [])])),
        has_history=len(data["nights"]) > 1,
        left_out=data["left_out"],
        counted=counted,
        style=Markup(style),
        script=Markup(script),
        data=Markup(script_json(data)),
        style_hash=Markup(_hash(style)),
        script_hash=Markup(_hash(script)),
    )
    # ASCII stays correct whatever encoding stdout has. The style and scripts are ASCII already.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _verdict(run: Run, diff: Diff | None) -> str:
    """Return the page's headline."""
    if run.header.finished is None:
        return "The run did not finish"
    # A regression need not be a failure: a cell may have become slower, or unsupported.
    troubles = {"regression": len(diff.regressions) if diff else 0, "unexpected failure": len(run.unexpected)}
    if found := [counted(number, noun) for noun, number in troubles.items() if number]:
        return ", ".join(found)
    return "No cell could be judged" if run.nothing_judged else "No unexpected failure"


def _asset(name: str) -> str:
    return (files("harness.report.html") / "assets" / name).read_text("ascii")


def _hash(source: str) -> str:
    """Return the hash by which the Content Security Policy allows an inline style or script."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _as_text(value: Any) -> Any:
    return clean(value) if isinstance(value, str) and not isinstance(value, Markup) else value
