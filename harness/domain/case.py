"""A case after its files have been read and checked, and the reference that it is judged against."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from harness.domain.model_formats import ModelFormat
from harness.domain.plan import CaseSpec
from harness.domain.status import Precision

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Tensor: TypeAlias = "NDArray[Any]"
Axis = int | str | None
"""An axis is a fixed length, the name of a dynamic axis, or None for a dynamic axis with no name."""


@dataclass(frozen=True)
class TensorSpec:
    """What a model declares about one of its inputs or outputs."""

    name: str
    dtype: np.dtype[Any] | None
    """This is None for a type that `.npy` can't hold, such as a sequence, a map or bfloat16."""
    shape: tuple[Axis, ...] | None
    optional: bool = False
    index_limit: int | None = None
    """The length of the table that this input indexes, where the graph shows it."""
    precision: Precision = "f32"
    """The coarsest arithmetic that the model itself asks for in computing this output."""
    sources: frozenset[str] | None = None
    """The inputs that this output is computed from, where the graph shows it."""

    def describe(self) -> str:
        axes = "any shape" if self.shape is None else describe_shape(self.shape)
        return f"{self.name}: {self.dtype or 'not a numpy type'} {axes}"


def describe_shape(shape: tuple[Axis, ...]) -> str:
    """Format a shape as in `[batch, 3, ?]`."""
    return "[" + ", ".join("?" if axis is None else str(axis) for axis in shape) + "]"


@dataclass(frozen=True)
class Model:
    """A model file, and what could be read from it without a framework."""

    path: Path
    format: ModelFormat
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    node_count: int
    weights: tuple[Path, ...] = ()
    has_rounded_weights: bool = False
    """True if the weights are stored as f16. The device still computes at its own precision."""
    function: str | None = None
    inputs_have_order: bool = True
    output_names: tuple[str, ...] = ()
    """For a model that is Python code, the names of the outputs in the order that it returns them."""


@dataclass(frozen=True)
class Case:
    """A model with its inputs and expected values, stored as `.npy` files that a worker can read."""

    spec: CaseSpec
    model: Model
    inputs: Mapping[str, Path]
    second_inputs: Mapping[str, Path] | None
    """Other values of the same shapes, which reveal an output that ignores its input."""
    expected: Mapping[str, Path]
    input_scale: float
    hashes: Mapping[str, str]
    notes: tuple[str, ...] = ()
    obstacle: str | None = None
    """The reason that no release can run this case, if there is one."""
    other_models: tuple[Model, ...] = ()
    is_another_format: bool = False
    """True if `model` is not in the format from which the reference was computed."""
    further_sets: tuple[Case, ...] = ()
    label: str = ""
    """The name of this input set in messages."""
    photo: Path | None = None
    """The input image as the model sees it. Detections and keypoints are drawn on it."""

    @property
    def varied_inputs(self) -> list[str]:
        """Return the names of the inputs whose values differ in `second_inputs`."""
        return [name for name, path in (self.second_inputs or {}).items() if path != self.inputs[name]]

    @property
    def generated_inputs(self) -> bool:
        return self.spec.inputs is None


def open_tensor(path: Path) -> Tensor:
    """Read a `.npy` file that infermatrix wrote. A large one is memory-mapped."""
    # This import is local so that planning a run does not load numpy.
    from harness.worker.npy import read_npy

    tensor: Tensor = read_npy(path, mapped=True)
    return tensor
