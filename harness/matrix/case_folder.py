"""Find cases in ONNX's test-data layout, which is `NAME/model.onnx` and `NAME/test_data_set_N/*.pb`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.domain.plan import CaseSpec, UserTolerance
from harness.domain.sources import InputSet
from harness.errors import BadInput, Location

ONNX_TOLERANCE = UserTolerance(rtol=1e-3, atol=1e-7, below_f32=UserTolerance())
"""ONNX's own test runner applies this tolerance."""
LARGEST_OPERATOR_BYTES = 100_000
"""A larger model is taken for a whole network, whose normal rounding errors would exceed ONNX's tolerance."""
MODEL = "model.onnx"
DATA_SET = re.compile(r"test_data_set_(\d+)")
TENSOR = re.compile(r"(input|output)_\d+\.pb")


def find_cases(root: Path, tolerance: UserTolerance | None) -> dict[str, CaseSpec]:
    """Return every case under `root`, by name. `tolerance` overrides the tolerance of each."""
    cases = {spec.name: spec for spec in _cases_under(root.resolve(), (), set())}
    if not cases:
        hint = "Name a matrix file, a model, or a folder of NAME/model.onnx and NAME/test_data_set_0/*.pb."
        raise BadInput("this folder has no matrix.yaml and no ONNX test data", hint, Location(str(root)))
    if tolerance is not None:
        for name, spec in cases.items():
            cases[name] = replace(spec, tolerance=_overlaid(spec.tolerance, tolerance.rtol, tolerance.atol))
    return cases


def _cases_under(folder: Path, parents: tuple[str, ...], above: set[str]) -> Iterator[CaseSpec]:
    """Yield the cases at any depth. `above` holds the folders being visited, which stops a loop of links."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        yield _unreadable("/".join(parents) or folder.name, folder / MODEL, f"{folder}: {error.strerror}")
        return
    sets = sorted(filter(DATA_SET.fullmatch, names), key=lambda name: int(name.rpartition("_")[2]))
    if sets or MODEL in names:
        # A folder with data and no model is still a case, so that it is reported as damaged and not dropped.
        models = [name for name in names if name.endswith(".onnx") and MODEL not in names] or [MODEL]
        for model in models:
            name = "/".join([*(parents or [folder.name]), *([model] if models[1:] else [])])
            yield _case(name.encode(errors="replace").decode(), folder, model, sets)
    if (real := os.path.realpath(folder)) not in above:
        for name in names:
            if name not in sets and os.path.isdir(folder / name):
                yield from _cases_under(folder / name, (*parents, name), above | {real})


def _case(name: str, folder: Path, model: str, set_names: list[str]) -> CaseSpec:
    try:
        first, *further = [_input_set(folder / each) for each in set_names] or [InputSet()]
    except OSError as error:
        return _unreadable(name, folder / model, f"{error.filename}: {error.strerror}")
    path = str(folder / model)
    is_operator = os.path.isfile(path) and os.path.getsize(path) <= LARGEST_OPERATOR_BYTES
    tolerance = ONNX_TOLERANCE if is_operator and first.expected else None
    if os.path.exists(settings := folder / "data.json"):
        try:
            tolerance = _with_own_tolerance(tolerance, settings)
        except (OSError, ValueError, TypeError):
            return _unreadable(
                name, folder / model, f"{settings}, which should be JSON with `rtol` and `atol`"
            )
    return CaseSpec(
        name, path, first.inputs, first.expected, tolerance, further_sets=tuple(further), is_found=True
    )


def _unreadable(name: str, model: Path, what: str) -> CaseSpec:
    return CaseSpec(name, str(model), is_found=True, fault=f"can't read {what}")


def _input_set(folder: Path) -> InputSet:
    kinds = {match[1] for match in map(TENSOR.fullmatch, os.listdir(folder)) if match}
    return InputSet(folder if "input" in kinds else None, folder if "output" in kinds else None)


def _with_own_tolerance(usual: UserTolerance | None, path: Path) -> UserTolerance | None:
    settings = json.loads(path.read_bytes())
    rtol, atol = (float(settings[key]) if key in settings else None for key in ("rtol", "atol"))
    return usual if (rtol, atol) == (None, None) else _overlaid(usual, rtol, atol)


def _overlaid(usual: UserTolerance | None, rtol: float | None, atol: float | None) -> UserTolerance:
    """Return `usual` with whichever of `rtol` and `atol` are given."""
    usual = usual or UserTolerance()
    below_f32 = usual.below_f32 and _overlaid(usual.below_f32, rtol, atol)
    return UserTolerance(
        usual.rtol if rtol is None else rtol, usual.atol if atol is None else atol, below_f32
    )
