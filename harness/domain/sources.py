"""The user's description of where a case's tensors come from, and of how its outputs are compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

Method = Literal["elementwise", "cosine", "top-k", "detections", "keypoints", "masks", "text"]
EVERY_OUTPUT = "*"
BOXES = {"xyxy": ("x1", "y1", "x2", "y2"), "cxcywh": ("cx", "cy", "w", "h"), "xywh": ("x", "y", "w", "h")}
"""The names of a box's four columns, in each box format."""


@dataclass(frozen=True)
class ImageSpec:
    """An image file, and how to turn it into an input tensor.

    Each value is `(pixel * scale - mean) / std`. A field that is None is inferred from the model.
    """

    path: Path
    size: tuple[int, int] | None = None
    layout: str | None = None
    channels: str | None = None
    resize: str = "stretch"
    background: int | None = None
    scale: float | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


TensorSource = Path | Mapping[str, Path | ImageSpec | list[Any]]


@dataclass(frozen=True)
class InputSet:
    """One set of inputs, with the outputs that are expected for it."""

    inputs: TensorSource | None = None
    expected: TensorSource | None = None
    seed: int = 0


@dataclass(frozen=True)
class Distribution:
    """The distribution from which an input's values are generated."""

    kind: Literal["uniform", "normal"]
    range: tuple[float, float] | None = None
    mean: float = 0.0
    std: float = 1.0
    dtype: str | None = None


@dataclass(frozen=True)
class Comparison:
    """How one output is compared with its reference. docs/comparing.md lists the keys of each method.

    A limit that is None gets a default that depends on the precision at which the model ran.
    """

    method: Method = "elementwise"
    rtol: float | None = None
    atol: float | None = None
    min: float | None = None
    axis: int | None = None
    k: int = 5
    scores: str | None = None
    labels: str | None = None
    y: str | None = None
    columns: tuple[str, ...] | None = None
    format: str = "xyxy"
    activation: str | None = None
    background: int | None = None
    threshold: float | None = None
    iou: float | None = None
    score_tolerance: float | None = None
    distance: float | None = None
    heatmaps: bool = False
    frame: tuple[int, int] | None = None
    max_error_rate: float = 0.0

    @property
    def partners(self) -> list[str]:
        """Return the other outputs that are judged together with the one that has this comparison."""
        return [name for name in (self.scores, self.labels, self.y) if name is not None]

    def renamed(self, names: Mapping[str, str]) -> Comparison:
        """Return a copy whose partner outputs are renamed according to `names`."""
        scores, labels, y = (each and names.get(each, each) for each in (self.scores, self.labels, self.y))
        return replace(self, scores=scores, labels=labels, y=y)


def comparison_for(name: str, comparisons: Mapping[str, Comparison]) -> tuple[str, Comparison]:
    """Return the lead output of the group that `name` belongs to, and the group's comparison.

    The lead is the output that the comparison is set on. For a detector's scores, that is its boxes.
    """
    for lead, comparison in comparisons.items():
        if name == lead or name in comparison.partners:
            return lead, comparison
    return name, comparisons.get(EVERY_OUTPUT, Comparison())


def files_of(source: TensorSource | None) -> list[Path]:
    """Return the files that the tensors are read from. Values written in the matrix have none."""
    values = [] if source is None else [source] if isinstance(source, Path) else source.values()
    return [
        each.path if isinstance(each, ImageSpec) else each for each in values if not isinstance(each, list)
    ]
