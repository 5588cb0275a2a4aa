"""What can be said of a cell."""

from __future__ import annotations

from typing import Literal, get_args

Status = Literal[
    "pass",
    "mismatch",
    "flaky",
    "error",
    "crash",
    "timeout",
    "fallback",
    "unsupported",
    "unavailable",
    "unjudged",
]
Placement = Literal["full", "partial", "none", "unproved"]
Precision = Literal["f32", "tf32", "f16", "bf16", "int8"]
Lack = Literal["format", "operator", "flag"]

# From the finest to the coarsest.
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
STATUSES: tuple[Status, ...] = get_args(Status)
FAILURES: frozenset[Status] = frozenset({"mismatch", "flaky", "error", "crash", "timeout", "fallback"})
INCONCLUSIVE: frozenset[Status] = frozenset({"unsupported", "unavailable", "unjudged"})
UNTESTABLE: tuple[Status, ...] = ("unavailable", "unjudged")
"""They say nothing of a release, so a search steps around them."""
RAN_ON_DEVICE: frozenset[Status] = frozenset({"pass", "mismatch", "flaky", "unjudged"})


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=PRECISIONS.index, default="f32")
