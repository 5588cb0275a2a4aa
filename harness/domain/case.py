"""A case once its files have been read and checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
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
"""A fixed length, the name of a dynamic axis, or an unnamed dynamic axis."""


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any] | None
    """None for what `.npy` can't carry: sequences, maps, bfloat16 and the like."""
    shape: tuple[Axis, ...] | None
    optional: bool = False
    index_limit: int | None = None
    """The length of the table that this input indexes, where the graph shows it."""
    precision: Precision = "f32"
    """The coarsest arithmetic that the model itself asks for on the way to this output."""
    sources: frozenset[str] | None = None
    """The inputs that this output is computed from, where the graph shows it."""

    def describe(self) -> str:
        axes = "any shape" if self.shape is None else describe_shape(self.shape)
        return f"{self.name}: {self.dtype or 'not a numpy type'} {axes}"


def describe_shape(shape: tuple[Axis, ...]) -> str:
    return "[" + ", ".join("?" if axis is None else str(axis) for axis in shape) + "]"


@dataclass(frozen=True)
class Model:
    path: Path
    format: ModelFormat
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    node_count: int
    weights: tuple[Path, ...] = ()
    has_rounded_weights: bool = False
    """Stored as f16, and computed with at whatever precision the device runs."""
    function: str | None = None
    inputs_have_order: bool = True
    output_names: tuple[str, ...] = ()
    """For code, the names of the outputs that it returns in order."""


@dataclass(frozen=True)
class Case:
    spec: CaseSpec
    model: Model
    inputs: Mapping[str, Path]
    second_inputs: Mapping[str, Path] | None
    """Other values of the same shapes, to see an output that ignores its input."""
    expected: Mapping[str, Path]
    input_scale: float
    hashes: Mapping[str, str]
    notes: tuple[str, ...] = ()
    obstacle: str | None = None
    """Why no release can be given this case, if so."""
    other_models: tuple[Model, ...] = ()
    is_another_format: bool = False
    """Than the one that the reference comes from."""
    further_sets: tuple[Case, ...] = ()
    label: str = ""
    """Of its input set."""
    photo: Path | None = None
    """The input image as the model sees it, to draw on."""

    @property
    def varied_inputs(self) -> list[str]:
        return [name for name, path in (self.second_inputs or {}).items() if path != self.inputs[name]]

    @property
    def generated_inputs(self) -> bool:
        return self.spec.inputs is None


@dataclass(frozen=True)
class Reference:
    """The values held to be right. An output that is missing here can't be judged."""

    description: str
    outputs: Mapping[str, Path] = field(default_factory=dict)
    second_outputs: Mapping[str, Path] = field(default_factory=dict)
    inputs_in_doubt: bool = False
    """The inputs were generated, a reference runtime refused them, and no two accepted them."""
    code_in_doubt: bool = False
    """The module raised in every eager PyTorch that was tried."""
    precision: Precision = "f32"
    further_sets: tuple[Reference, ...] = ()
    weights: str | None = None
    """A digest of the weights that a module's factory gave."""


def open_tensor(path: Path) -> Tensor:
    """One of our own `.npy` files. A large one is mapped, and not read into memory."""
    # Here, so that planning needs no numpy.
    from harness.worker.npy import read_npy

    tensor: Tensor = read_npy(path, mapped=True)
    return tensor
