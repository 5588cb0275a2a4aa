"""Says in words how the length, shapes or keys of a sequence, a map or an optional are wrong."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from harness.domain.case import TensorSpec, describe_shape, open_tensor
from harness.domain.job import Outcome, Outputs
from harness.domain.results import OutputResult

MOST_KEYS = 4


def explain_structures(
    outputs: Sequence[OutputResult], specs: Sequence[TensorSpec], outcome: Outcome, expected: Outputs
) -> list[OutputResult]:
    """Make each output whose structure is wrong a mismatch that names the fault.

    The elements of such an output may be right, as when only a key differs. Its structure tensor then refers
    to it, so that the fault is told once.
    """
    updates: dict[str, dict[str, Any]] = {}
    for spec in specs:
        if spec.structure_of is None or not (right := expected.get(spec.name)):
            continue
        paths = filter(None, (variant.outputs.get(spec.name) for variant in outcome.variants))
        wanted, *given = (json.loads(open_tensor(path).item()) for path in (right, *paths))
        if faults := [_fault(each, wanted) for each in given if each != wanted]:
            is_steady = len(faults) == len(given)
            common = {"status": "mismatch" if is_steady else "flaky", "symptoms": ["shape"], "region": None}
            detail = faults[0] + ("" if is_steady else " in some runs")
            updates[spec.structure_of] = {**common, "detail": detail, "goes_with": None, "reason": None}
            owner = spec.structure_of
            updates[spec.name] = {**common, "detail": f"goes with '{owner}'", "goes_with": owner}
    return [each.model_copy(update=updates[each.name]) if each.name in updates else each for each in outputs]


def _fault(actual: Any, expected: Any) -> str:
    """Describe the first difference between two structures that differ."""
    if _kind(actual) != _kind(expected):
        return f"is {_kind(actual)}, not {_kind(expected)}"
    if isinstance(actual, list):
        length, right_length = (sum(run["count"] for run in runs) for runs in (actual, expected))
        if length != right_length:
            return f"is a sequence of length {length}, not {right_length}"
        pairs = enumerate(zip(_elements(actual), _elements(expected), strict=True))
        faults = (f"{_fault(got, right)}, in element {at}" for at, (got, right) in pairs if got != right)
        return next(faults, "has another structure")
    if "shape" in actual:
        return f"has shape {describe_shape(actual['shape'])}, not {describe_shape(expected['shape'])}"
    got, right = set(actual["keys"]), set(expected["keys"])
    parts = (("lacks the", right - got), ("has the unexpected", got - right))
    return " and ".join(f"{words} {_listed(keys)}" for words, keys in parts if keys)


def _kind(structure: Any) -> str:
    if structure is None:
        return "an empty optional"
    return "a sequence" if isinstance(structure, list) else "a map" if "keys" in structure else "a tensor"


def _elements(runs: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for run in runs:
        yield from [{key: value for key, value in run.items() if key != "count"}] * run["count"]


def _listed(keys: set[Any]) -> str:
    shown = ", ".join(map(repr, sorted(keys)[:MOST_KEYS])) + (", ..." if len(keys) > MOST_KEYS else "")
    return f"keys {shown}" if len(keys) > 1 else f"key {shown}"
