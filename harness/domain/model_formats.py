"""The record that describes a model format, and the formats that are built in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

ReferenceStrategy = Literal["vote", "sole-reader", "own-run"]


@dataclass(frozen=True)
class ModelFormat:
    """Everything that the rest of the program needs to know about one kind of model."""

    name: str
    """The name that a cell's `model_format` gives in the JSON."""
    suffixes: tuple[str, ...] = ()
    """The file suffixes that mark it, in lower case and with the dot."""
    reader: str | None = None
    """The function that reads a file into a `Model`, as `module:function`. It is imported at first use."""
    has_signature: bool = True
    """Whether the inputs and outputs can be read without running the model. Code has no signature."""
    reference: ReferenceStrategy = "sole-reader"
    """Where the right outputs come from when the user gives none.

    With `vote`, independent runtimes must agree. With `sole-reader`, the one framework that reads the
    format runs it with its reference settings. With `own-run`, the code runs on the CPU.
    """
    can_reduce: bool = False
    """Whether `diagnose` can cut the model down to the nodes that fail."""
    is_pytorch: bool = False
    """Whether only PyTorch can load it, so that another framework has to convert it first."""
    adapter: str | None = None
    """The adapter that runs it in every framework's environment, in place of the framework's own."""
    keeps_output_names: bool = True
    """False if saving a model invents its output names. Expected values are then matched by position."""
    weight_suffixes: tuple[str, ...] = ()
    """The suffixes of the files that hold its weights, where they lie beside the model."""


_READERS = "harness.cases.formats"

ONNX = ModelFormat(
    "onnx",
    (".onnx",),
    f"{_READERS}.onnx:read_onnx",
    reference="vote",
    can_reduce=True,
    weight_suffixes=(".onnx.data",),
)
OPENVINO_IR = ModelFormat("ir", (".xml",), f"{_READERS}.openvino_ir:read_ir", weight_suffixes=(".bin",))
PADDLE_PDMODEL = ModelFormat(
    "pdmodel",
    (".pdmodel",),
    f"{_READERS}.paddle:read_pdmodel",
    weight_suffixes=(".pdiparams",),
    keeps_output_names=False,
)
PADDLE_PIR = ModelFormat(
    "pir",
    (".json",),
    f"{_READERS}.paddle:read_pir",
    weight_suffixes=(".pdiparams",),
    keeps_output_names=False,
)
TORCH_MODULE = ModelFormat("module", has_signature=False, reference="own-run", is_pytorch=True)
TORCH_PROGRAM = ModelFormat(
    "program",
    (".pt2",),
    f"{_READERS}.code:read_program",
    has_signature=False,
    reference="own-run",
    is_pytorch=True,
)
SCRIPT = ModelFormat("script", has_signature=False, reference="own-run", adapter="script")
