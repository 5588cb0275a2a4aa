"""The symptoms, which name the ways in which an output can be wrong.

To add one, list it in `Symptom` and `SYMPTOMS`, detect it in `harness/judge/symptoms.py`, and add its row to
the table in docs/judging.md. The reports show a new symptom without any further change.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal

Symptom = Literal[
    "shape",
    "dtype",
    "missing",
    "nan",
    "inf",
    "all-zeros",
    "constant",
    "ignores-input",
    "region",
    "reordered",
    "values",
]
SYMPTOMS: Mapping[Symptom, str] = {
    "shape": "The output's shape differs from the reference's.",
    "dtype": "The output's dtype differs from the reference's.",
    "missing": "The framework did not return the output.",
    "nan": "The output has NaN where the reference has none.",
    "inf": "The output has an infinity where the reference has none.",
    "all-zeros": "Every element is zero.",
    "constant": "Every element has the same value.",
    "ignores-input": "The output stays bit for bit the same when the input changes.",
    "region": "The wrong elements fill one slice, or everything but one slice.",
    "reordered": "Results with nearly equal scores have changed places, and nothing else is wrong.",
    "values": "The values are wrong in a way that no other symptom describes.",
}
WRONG_VALUES = "wrong values"
"""The `symptom` in a bisection's JSON for a mismatch that has no more specific symptom."""


def specific_symptoms(symptoms: Iterable[str]) -> list[str]:
    """Leave out `values`, which says no more than the status `mismatch` does."""
    return [symptom for symptom in symptoms if symptom != "values"]
