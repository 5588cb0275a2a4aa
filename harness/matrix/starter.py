"""Write the text of the matrix file that `infermatrix init` creates."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from harness.domain.case import Model
from harness.domain.plan import Cell
from harness.frameworks import FRAMEWORKS


def starter_matrix(
    data: dict[str, Any],
    model: Model,
    shapes: dict[str, tuple[int, ...]],
    folder: Path,
    schema_file: str,
    reference: Cell | None = None,
) -> str:
    """Return a commented matrix as YAML.

    `data` comes from `model_document`, and paths are made relative to `folder`. `reference` is the cell
    that `--reference` names.
    """
    ((name, case),) = data["cases"].items()
    lines = [f"# yaml-language-server: $schema={schema_file}", "cases:", f"  {_flow(name)}:"]
    key = next(each for each in ("model", "module", "script") if each in case)
    lines.append(f"    {key}: {_path(case[key], folder)}")
    lines += [f"    # takes {_one_line(spec.describe())}" for spec in model.inputs if not spec.optional]
    lines += [f"    # gives {_one_line(spec.describe())}" for spec in model.outputs]
    for key, absent in (("inputs", "generated from a seed"), ("expected", "the voted reference")):
        lines.append(
            f"    {key}: {_path(case[key], folder)}"
            if case[key]
            else f"    # {key}: {key}.npz  # omitted: {absent}"
        )
    if case["seed"]:
        lines.append(f"    seed: {case['seed']}")
    if tolerance := {key: value for key, value in (case["tolerance"] or {}).items() if value is not None}:
        lines.append(f"    tolerance: {_flow(tolerance)}")
    if shapes:
        lines += ["    shapes:", *(f"      {_flow(key)}: {list(shape)}" for key, shape in shapes.items())]
    lines += ["", "frameworks:"]
    for label, block in data["frameworks"].items():
        framework = FRAMEWORKS[label]
        lines += [
            f"  {label}:",
            f'    versions: {_flow(block["versions"])}  # or a range (">={framework.oldest}"), or all',
            f"    devices: {_flow(block['devices'])}  # any of {', '.join(framework.devices)}",
            "    # configs:",
            "    #   default: {}",
            f"    #   plain: {_flow(dict(framework.reference_settings))}",
        ]
    if reference is not None:
        picked = _flow({"block": reference.block, "version": reference.requested, "device": reference.device})
        lines += ["", f"include: [{picked}]", f"reference: {picked}"]
    return "\n".join(lines) + "\n"


def _path(typed: str, folder: Path) -> str:
    return _flow(typed if "://" in typed else os.path.relpath(typed, folder.resolve()))


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _flow(value: Any) -> str:
    """Format a value as YAML on one line, quoting any text that needs it."""
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    is_plain = (
        isinstance(value, str) and re.fullmatch(r"[\w./][\w./:@-]*\w", value) and value.lower() != "null"
    )
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
