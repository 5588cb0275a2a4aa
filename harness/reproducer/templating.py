"""Renders the templates in `templates/`, and the one in each framework's folder."""

from __future__ import annotations

import math
import pprint
from typing import Any

import jinja2

from harness.domain.model_formats import ModelFormat
from harness.frameworks.base import REPRO_TEMPLATE, Framework

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.reproducer"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


class _LiteralPrinter(pprint.PrettyPrinter):
    """Prints values as Python source. The plain names `inf` and `nan` would be undefined in a script."""

    def format(self, value: object, *rest: Any) -> tuple[str, bool, bool]:
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')", True, False
        return super().format(value, *rest)


TEMPLATES.filters["literal"] = _LiteralPrinter(width=100, sort_dicts=False).pformat
# This makes text safe inside a string or a docstring that is written with double quotes.
TEMPLATES.filters["quoted"] = lambda text: str(text).encode("unicode_escape").decode().replace('"', r"\"")


def fill(template: str, **values: Any) -> str:
    """Render the template for the file with this name."""
    return TEMPLATES.get_template(f"{template}.j2").render(**values)


def script_part(framework: Framework, model_format: ModelFormat) -> jinja2.Template:
    """Return the template for the part of `repro.py` that loads and runs the model."""
    if model_format.adapter:
        return TEMPLATES.get_template(f"{model_format.adapter}.py.j2")
    return TEMPLATES.from_string((framework.folder / REPRO_TEMPLATE).read_text(encoding="utf-8"))
