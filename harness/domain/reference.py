"""The outputs that a cell is judged against."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.domain.case import Case, Model
from harness.domain.status import Precision

QUANTILE_LEVELS = tuple((step + 0.5) / 100 for step in range(100))


@dataclass(frozen=True)
class NoiseDistribution:
    """The distribution that a random operator's numbers should have."""

    operator: str
    mean: float
    deviation: float
    quantiles: tuple[float, ...]
    """The value at each of `QUANTILE_LEVELS`."""
    rounding: float = 0.0
    """The relative error that the operator's element type adds."""


@dataclass(frozen=True)
class Randomness:
    """What a model with random operators is judged by, beside the outputs of its copy with fixed noise."""

    model: Model
    """The user's own model."""
    outputs: frozenset[str]
    """The outputs that depend on a random number."""
    sampler: Case
    """A model that draws a large sample from each random operator."""
    distributions: Mapping[str, NoiseDistribution]
    """The right distribution of each of the sampler's outputs."""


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
    inputs_give_nan: bool = False
    """True if the inputs were generated, and an output has no reference because they make it all NaN."""
    sole_sources: Mapping[str, str | None] = field(default_factory=dict)
    """For each output that only one of the voters computes, its framework, or None for ONNX's evaluator."""
    randomness: Randomness | None = None
