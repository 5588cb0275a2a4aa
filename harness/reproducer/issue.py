"""Writes issue.md, the report for a framework's maintainers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import harness
from harness.domain.investigation import Diagnosis
from harness.domain.model_formats import ONNX
from harness.domain.plan import ContainerSpec, DockerfileImage, InterpreterSpec
from harness.domain.results import HostInfo
from harness.frameworks.settings import describe_change
from harness.report import bisection, diagnosis
from harness.report.findings import VERBS
from harness.report.formats import listing
from harness.report.text import joined, markdown, one_line, printable
from harness.reproducer.contents import ReproducerSpec, Runnable
from harness.reproducer.drawing import listing_of, picture_of
from harness.reproducer.privacy import Redactor
from harness.reproducer.templating import fill

SIGNATURE = "Written by `infermatrix diagnose`"
FREE_TEXT = (
    "message",
    "detail",
    "notes",
    "case",
    "block",
    "config",
    "settings",
    "change",
    "tried",
    "reference",
)
MOST_OPERATORS = 4
MESSAGE_LIMIT = 2000


def issue_text(
    found: Diagnosis, spec: ReproducerSpec, runnable: Runnable, host: HostInfo, redactor: Redactor
) -> str:
    """Return the report as Markdown, with private paths and credentials removed."""
    found = Diagnosis.model_validate(_redacted(found.model_dump(), redactor))
    is_onnx = spec.case.model.format == ONNX
    message = (found.reduced and found.reduced.message) or found.cell.message or ""
    releases = found.releases
    return fill(
        "issue.md",
        title=markdown(_title(found, spec)),
        message=_fenced(printable(message)[:MESSAGE_LIMIT].splitlines()),
        happens=_lines(diagnosis.what_happens(found, quoting=False)),
        environment=listing(_environment(found, spec, host, redactor), ("", ""), "markdown"),
        releases=_lines(bisection.sentences(releases)) if releases else [],
        table=listing(bisection.strip(releases), bisection.STRIP_HEADERS, "markdown") if releases else "",
        workarounds=_lines(diagnosis.workarounds(found)),
        reduction=_lines(diagnosis.reduction(found)),
        listing=_fenced(listing_of(runnable.folder / runnable.model)) if is_onnx else "",
        picture="\n".join(picture_of(runnable.folder / runnable.model)) if is_onnx else "",
        model=runnable.model,
        is_code=not spec.case.model.format.has_signature,
        has_workaround=spec.workaround is not None,
        checks=_lines(diagnosis.script_checks(found)),
        notes=_lines(diagnosis.notes(found)),
        python=spec.python,
        signature=f"{SIGNATURE} {harness.__version__}.",
    )


def _redacted(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {
            key: redactor.data(each) if key in FREE_TEXT else _redacted(each, redactor)
            for key, each in value.items()
        }
    return [_redacted(each, redactor) for each in value] if isinstance(value, list) else value


def _lines(sentences: Sequence[str]) -> list[str]:
    return [markdown(one_line(each)) for each in sentences]


def _fenced(lines: Sequence[str]) -> str:
    return "\n".join(line.replace("```", "'''") for line in lines)


def _title(found: Diagnosis, spec: ReproducerSpec) -> str:
    operators = list(dict.fromkeys(found.reduced.operators)) if found.reduced else []
    subject = " + ".join(operators) if 0 < len(operators) <= MOST_OPERATORS else "A model"
    verb = VERBS.get(found.status, f"is {found.status}")
    return one_line(f"{subject} {verb} in {spec.package} {spec.version} on {found.series.device}")


def _environment(
    found: Diagnosis, spec: ReproducerSpec, host: HostInfo, redactor: Redactor
) -> list[list[str]]:
    cell, info, place = found.cell, spec.environment, spec.cell.environment
    is_own_build = isinstance(place, InterpreterSpec) or (
        isinstance(place, ContainerSpec) and isinstance(place.image, DockerfileImage)
    )
    card = [cell.hardware, cell.driver and f"driver {cell.driver}", cell.compute_capability]
    rows = {
        "Release": f"{spec.package} {spec.version}"
        + (f" ({info.framework_build})" if not spec.version.startswith(info.framework_build) else ""),
        "Build": is_own_build and "my own, which may differ from the wheel in requirements.txt",
        "Image": info.image and " ".join(filter(None, (info.image, info.image_digest))),
        "Python": f"{info.python}, with numpy {info.packages.get('numpy', 'of unknown version')}",
        "System": host.platform,
        "CPU": f"{host.cpu}, {host.cores} cores ({', '.join(host.cpu_features)})",
        "Device": ", ".join(filter(None, [cell.device, *(card if cell.device != "cpu" else [])])),
        "Precision": cell.precision,
        "Threads": cell.threads,
        "Config": describe_change({}, found.series.settings) or "the defaults",
        "Variables": host.variables
        and joined([f"{k}={v}" for k, v in redactor.data(host.variables).items()]),
    }
    return [[name, redactor.text(str(value))] for name, value in rows.items() if value]
