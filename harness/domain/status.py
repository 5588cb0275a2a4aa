"""The statuses, placements and precisions that a cell can have."""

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
"""How much of the model ran on the device that was asked for."""
Precision = Literal["f32", "tf32", "f16", "bf16", "int8"]
Lack = Literal["format", "operator", "flag"]
"""What an `unsupported` release is missing."""

# These are ordered from the finest to the coarsest.
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
STATUSES: tuple[Status, ...] = get_args(Status)
FAILURES: frozenset[Status] = frozenset({"mismatch", "flaky", "error", "crash", "timeout", "fallback"})
INCONCLUSIVE: frozenset[Status] = frozenset({"unsupported", "unavailable", "unjudged"})
UNTESTABLE: tuple[Status, ...] = ("unavailable", "unjudged")
"""These statuses say nothing about a release, so a search skips a release that has one."""
RAN_ON_DEVICE: frozenset[Status] = frozenset({"pass", "mismatch", "flaky", "unjudged"})


def coarsest(*precisions: Precision) -> Precision:
    """Return the least exact of the precisions, or f32 if none is given."""
    return max(precisions, key=PRECISIONS.index, default="f32")
