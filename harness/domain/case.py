"""A case after its files have been read and checked, and the reference that it is judged against."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from harness.domain.model_formats import ModelFormat
from harness.domain.plan import CaseSpec
from harness.domain.status import Precision

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Tensor: TypeAlias = "NDArray[Any]"
Axis = int | str | None
"""An axis is a fixed length, the name of a dynamic axis, or None for a dynamic axis with no name."""
Container = Literal["optional", "sequence", "map"]


@dataclass(frozen=True)
class TensorSpec:
    """What a model declares about one of its inputs or outputs."""

    name: str
    dtype: np.dtype[Any] | None
    """The type of the elements as they are stored. It is None if they can't be, as for float8."""
    shape: tuple[Axis, ...] | None
    optional: bool = False
    index_limit: int | None = None
    """The length of the table that this input indexes, where the graph shows it."""
    precision: Precision = "f32"
    """The coarsest arithmetic that the model itself asks for in computing this output."""
    sources: frozenset[str] | None = None
    """The inputs that this output is computed from, where the graph shows it."""
    is_bfloat16: bool = False
    """True for a bfloat16 tensor, which is stored as float32."""
    containers: tuple[Container, ...] = ()
    """What holds the elements, outermost first. A sequence's `shape` starts with an axis for its length."""
    key_type: type[int] | type[str] | None = None
    """The type of a map's keys."""
    keys: tuple[int, ...] | tuple[str, ...] | None = None
    """The keys of a map in the order of the model's classes, where the graph shows them."""
    structure_of: str | None = None
    """If set, the model does not declare this tensor. It holds the shapes or keys of the value named here."""

    @property
    def element_type(self) -> str:
        """The name of the elements' type in the model."""
        if self.dtype is None:
            return "not a numpy type"
        return "bfloat16" if self.is_bfloat16 else "str" if self.dtype.kind == "U" else self.dtype.name

    def describe(self) -> str:
        if self.structure_of is not None:
            return f"{self.name}: the length, shapes and keys of {self.structure_of}"
        axes = "any shape" if self.shape is None else describe_shape(self.shape)
        return f"{self.name}: {' of '.join((*self.containers, self.element_type))} {axes}"


def special_types(specs: Iterable[TensorSpec]) -> dict[str, dict[str, Any]]:
    """Describe the values that are not plain numpy tensors, as `harness.worker.values` takes them."""
    return {
        spec.name: {"containers": list(spec.containers), "dtype": spec.element_type}
        for spec in specs
        if spec.containers or spec.is_bfloat16
    }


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
    originals: tuple[Path, ...] = ()
    """The user's own files, if `path` and `weights` are copies of them."""

    @property
    def declared_outputs(self) -> list[str]:
        """The names of the outputs that a framework is asked for. They leave out the structure tensors."""
        return [spec.name for spec in self.outputs if spec.structure_of is None]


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
