"""Match the user's tensors to the names, shapes and dtypes that a model declares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from harness.cases.formats.onnx import shape_conflict
from harness.cases.structured_values import Fit, fit_container
from harness.cases.tensors.common import UNNAMED, Untyped, Values
from harness.domain.case import Model, Tensor, TensorSpec, describe_shape
from harness.domain.model_formats import ONNX
from harness.errors import BadInput, suggest
from harness.worker.values import from_bfloat16, to_bfloat16


def fit_inputs(given: Values, model: Model, source: str, notes: list[str]) -> dict[str, Tensor]:
    """Return the inputs under the model's names and in its dtypes, or raise BadInput if they don't fit.

    `source` names their file in messages. Each cast is added to `notes`.
    """
    if not (model.format.has_signature or model.format.is_pytorch) and UNNAMED in given:
        hint = "Write `inputs: {NAME: FILE}`, or save them with numpy.savez(FILE, NAME=array)."
        raise BadInput(f"{source} does not name its arrays, and a script takes them by name", hint)
    if not model.format.has_signature:
        return {name: _cast_for_code(name, tensor, model, notes) for name, tensor in given.items()}
    required = [spec for spec in model.inputs if not spec.optional]
    given = _named(given, required, source)
    specs = {spec.name: spec for spec in model.inputs}
    for name in given.keys() - specs.keys():
        cause = f"{source} has '{name}', which is not an input of the model"
        raise BadInput(cause, suggest(name, (spec.name for spec in required)))
    if missing := [spec.describe() for spec in required if spec.name not in given]:
        raise BadInput(f"{source} lacks an input of the model", "Add " + "; ".join(missing) + ".")

    def fit(tensor: Tensor, spec: TensorSpec) -> Tensor:
        tensor = _safely_cast(tensor, spec, "input", notes)
        if not _shape_fits(tensor, spec):
            cause = f"'{spec.name}' in {source} has shape {describe_shape(tensor.shape)}"
            raise BadInput(cause, f"The model takes {specs[spec.name].describe()}. Reshape or transpose it.")
        if spec.dtype is not None and not _dtype_fits(tensor, spec):
            cause = (
                f"'{spec.name}' in {source} has dtype {tensor.dtype}, and the model takes {spec.element_type}"
            )
            raise BadInput(cause, f"Convert it yourself, for example with array.astype('{spec.dtype.name}').")
        _check_indices(tensor, spec, source)
        return _rounded(tensor, spec, notes) if spec.is_bfloat16 else tensor

    return _fit_each(given, [spec for spec in model.inputs if spec.name in given], source, fit)


def _fit_each(given: Values, specs: Sequence[TensorSpec], source: str, fit: Fit) -> dict[str, Tensor]:
    """Fit the given values. A sequence, a map or an optional becomes two tensors."""
    fitted: dict[str, Tensor] = {}
    for spec in specs:
        if spec.containers:
            fitted |= fit_container(given, spec, source, fit)
        elif spec.structure_of is None:
            fitted[spec.name] = fit(given[spec.name], spec)
        elif spec.structure_of not in given:
            raise BadInput(f"{source} has '{spec.name}' without '{spec.structure_of}'", "Give both.")
    return fitted


def _rounded(tensor: Tensor, spec: TensorSpec, notes: list[str]) -> Tensor:
    """Round a float32 input to the bfloat16 values that the model will get."""
    rounded: Tensor = from_bfloat16(to_bfloat16(tensor))
    if not np.array_equal(rounded, tensor, equal_nan=True):
        _note(notes, f"input '{spec.name}' was rounded to bfloat16")
    return rounded


def _note(notes: list[str], note: str) -> None:
    """Add a note once, though every element of a sequence may give it."""
    if note not in notes:
        notes.append(note)


def _cast_for_code(name: str, tensor: Tensor, model: Model, notes: list[str]) -> Tensor:
    """Cast float64, which is numpy's default, to the float32 that PyTorch weights have.

    A script gets its arrays unchanged, except for numbers that were read from text.
    """
    if tensor.dtype == np.float64 and (model.format.is_pytorch or isinstance(tensor, Untyped)):
        return _safely_cast(tensor, TensorSpec(name, np.dtype(np.float32), None), "input", notes)
    return tensor


def check_shared_axes(inputs: Mapping[str, Tensor], model: Model) -> None:
    """Raise BadInput if inputs disagree on the length of a named axis and the graph can't accept that.

    Exporters reuse one name for unrelated axes, so the disagreement alone is not an error.
    """
    if model.format != ONNX:
        return  # Only ONNX has shape inference to ask.
    lengths: dict[str, dict[str, int]] = defaultdict(dict)
    for spec in (each for each in model.inputs if not each.containers):
        for axis, length in zip(
            spec.shape or (), inputs[spec.name].shape if spec.name in inputs else (), strict=False
        ):
            if isinstance(axis, str):
                lengths[axis][spec.name] = length
    split = next((axis for axis, found in lengths.items() if len(set(found.values())) > 1), None)
    if split and (conflict := shape_conflict(model.path, {name: t.shape for name, t in inputs.items()})):
        listing = ", ".join(f"{length} in '{name}'" for name, length in lengths[split].items())
        raise BadInput(
            f"the axis '{split}' is {listing}, and the model can't take that: {conflict}", "Make them agree."
        )


def _check_indices(tensor: Tensor, spec: TensorSpec, source: str) -> None:
    """Raise BadInput if an input holds an index past the end of the table that it looks up."""
    limit = spec.index_limit
    if (
        limit
        and tensor.dtype.kind in "iu"
        and tensor.size
        and not -limit <= int(tensor.min()) <= int(tensor.max()) < limit
    ):
        span = f"{tensor.min()} to {tensor.max()}"
        cause = f"'{spec.name}' in {source} runs from {span}, and indexes a table of {limit}"
        raise BadInput(cause, "Check that it was made for this model, with the same tokenizer.")


def fit_expected(
    given: Values, model: Model, source: str, notes: list[str], names: Sequence[str]
) -> dict[str, Tensor]:
    """Return the expected outputs under the model's output names and in its dtypes.

    `names` gives the names of the outputs that a module or script returns by position.
    """
    if not model.format.has_signature and given:
        in_order = {f"arr_{i}": names[i] if i < len(names) else f"output_{i}" for i in range(len(given))}
        return {in_order.get(name, name): tensor for name, tensor in given.items()}
    specs = {spec.name: spec for spec in model.outputs}
    if not model.format.keeps_output_names and len(given) == len(specs) and not given.keys() & specs.keys():
        given = dict(zip(specs, given.values(), strict=True))
    given = _named(given, [spec for spec in model.outputs if spec.structure_of is None], source)
    if not given:
        raise BadInput(f"{source} holds no arrays", "Save the expected outputs by name.")
    for name in given.keys() - specs.keys():
        raise BadInput(f"{source} has '{name}', which is not an output of the model", suggest(name, specs))

    def fit(tensor: Tensor, spec: TensorSpec) -> Tensor:
        tensor = _safely_cast(tensor, spec, "expected", notes)
        # This is only a note, because exporters often declare outputs wrongly.
        if not _shape_fits(tensor, spec) or not _dtype_fits(tensor, spec):
            found = f"expected '{spec.name}' is {tensor.dtype} {describe_shape(tensor.shape)}"
            declared = specs[spec.name].describe()
            _note(
                notes, f"{found}, but the model declares {declared}. Check {source} before blaming a release"
            )
        return tensor

    return _fit_each(given, [specs[name] for name in given], source, fit)


def _named(given: Values, specs: Sequence[TensorSpec], source: str) -> Values:
    """Give an unnamed array the name of the model's only input or output."""
    names = [spec.name for spec in specs]
    if UNNAMED not in given or UNNAMED in names:
        return given
    if len(given) != 1 or len(names) != 1:
        cause = f"{source} does not name its arrays, and the model has {', '.join(names) or 'none'}"
        raise BadInput(
            cause, "Save them by name, with numpy.savez(FILE, name=array), or give a file for each."
        )
    return {names[0]: given[UNNAMED]}


def _shape_fits(tensor: Tensor, spec: TensorSpec) -> bool:
    if spec.shape is None:
        return True
    fixed = [
        (axis, length)
        for axis, length in zip(spec.shape, tensor.shape, strict=False)
        if isinstance(axis, int)
    ]
    return tensor.ndim == len(spec.shape) and all(axis == length for axis, length in fixed)


def _dtype_fits(tensor: Tensor, spec: TensorSpec) -> bool:
    return spec.dtype is None or tensor.dtype == spec.dtype or tensor.dtype.kind == spec.dtype.kind == "U"


def _safely_cast(tensor: Tensor, spec: TensorSpec, role: str, notes: list[str]) -> Tensor:
    """Cast a tensor to the model's dtype if that is safe, and otherwise return it unchanged.

    A cast is safe from float to float if nothing overflows, and from integer to integer if no value changes.
    """
    if spec.dtype is None or _dtype_fits(tensor, spec):
        return tensor
    if spec.is_bfloat16 and tensor.dtype == np.uint16:
        # ONNX's own test data, among others, stores bfloat16 this way.
        _note(notes, f"{role} '{spec.name}' is uint16, and was read as the bits of bfloat16 values")
        widened: Tensor = from_bfloat16(tensor)
        return widened
    kinds = {tensor.dtype.kind, spec.dtype.kind}
    if isinstance(tensor, Untyped) and kinds <= set("biuf"):
        # Numbers from text have no dtype of their own, so any cast that keeps their values is right.
        with np.errstate(all="ignore"):
            cast = np.asarray(tensor).astype(spec.dtype)
        kept = (
            np.array_equal(np.isinf(cast), np.isinf(tensor))
            if spec.dtype.kind == "f"
            else (cast == tensor).all()
        )
        return cast if kept else tensor
    if kinds != {"f"} and not kinds <= {"i", "u"}:
        return tensor
    with np.errstate(all="ignore"):
        cast = tensor.astype(spec.dtype)
    if not np.array_equal(*((np.isinf(cast), np.isinf(tensor)) if kinds == {"f"} else (cast, tensor))):
        return tensor
    _note(notes, f"{role} '{spec.name}' was cast from {tensor.dtype} to {spec.dtype}")
    return cast
