"""The outputs that a cell is judged against."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.domain.status import Precision


@dataclass(frozen=True)
class Reference:
    """The output values that are taken to be right. An output that is missing here can't be judged."""

    description: str
    outputs: Mapping[str, Path] = field(default_factory=dict)
    second_outputs: Mapping[str, Path] = field(default_factory=dict)
    inputs_in_doubt: bool = False
    """True if the inputs were generated, a voter refused them, and fewer than two accepted them."""
    code_in_doubt: bool = False
    """True if the user's module raised in every eager PyTorch that was tried."""
    precision: Precision = "f32"
    further_sets: tuple[Reference, ...] = ()
    weights: str | None = None
    """A digest of the weights that the user's factory function gave its PyTorch module."""
    independent_outputs: tuple[Mapping[str, Path], ...] = ()
    """What the other voters gave, where they agreed. It shows how far apart healthy runs lie."""
