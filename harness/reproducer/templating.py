"""The files in `templates/`. A framework's part of the script is named after it."""

from __future__ import annotations

import pprint
from typing import Any

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.reproducer"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters["literal"] = lambda value: pprint.pformat(value, width=100, sort_dicts=False)


def fill(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(f"{template}.j2").render(**values)
