"""Inputs made from a seed. They are the same on every machine: RandomState's stream is frozen."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Mapping

import numpy as np

from harness.cases.tensor_files import MAX_TENSOR_BYTES
from harness.domain.case import Model, Tensor, TensorSpec, describe_shape
from harness.errors import BadInput, suggest

Shapes = Mapping[str, int | tuple[int, ...]]
IMAGE_SIDE, SEQUENCE_LENGTH, AUDIO_SAMPLES = 224, 16, 16000
SMALL_VOCABULARY = 100
PARAMETER_SIZE = 8
"""Up to this size, a vector beside a larger input is taken for a parameter: scales, a region, a shape."""


def generate_inputs(model: Model, shapes: Shapes, seed: int) -> dict[str, Tensor]:
    chosen = _choose_shapes(model, shapes)
    specs = [spec for spec in model.inputs if spec.name in chosen]
    return {spec.name: _values(spec, chosen[spec.name], _random(seed, spec.name)) for spec in specs}


def dynamic_shapes(model: Model, shapes: Shapes) -> dict[str, tuple[int, ...]]:
    """The shapes chosen for the inputs that leave a choice."""
    declared = {spec.name: spec.shape for spec in model.inputs}
    return {name: shape for name, shape in _choose_shapes(model, shapes).items() if shape != declared[name]}


def _choose_shapes(model: Model, shapes: Shapes) -> dict[str, tuple[int, ...]]:
    specs = [spec for spec in model.inputs if not spec.optional]
    _check_shapes(specs, shapes)
    named_axes = {name: length for name, length in shapes.items() if isinstance(length, int)}
    for spec in specs:
        if isinstance(given := shapes.get(spec.name), tuple) and spec.shape is not None:
            named_axes |= {
                a: length for a, length in zip(spec.shape, given, strict=True) if isinstance(a, str)
            }
    chosen = {spec.name: _shape_for(spec, shapes, named_axes) for spec in specs}
    if 8 * sum(map(math.prod, chosen.values())) > MAX_TENSOR_BYTES:
        cause = f"generating these inputs would pass the limit of {MAX_TENSOR_BYTES >> 20} MiB"
        raise BadInput(cause, "Give smaller `shapes`.")
    return chosen


def vary_inputs(inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Other values, in the same range, for the inputs that look like data."""
    floats = {name: t for name, t in inputs.items() if t.dtype.kind == "f" and t.size}
    integers = {
        name: t for name, t in inputs.items() if t.dtype.kind in "iu" and t.size and t.min() < t.max()
    }
    candidates = {**floats, **integers}
    large = {name: t for name, t in candidates.items() if t.ndim > 1 or t.size > PARAMETER_SIZE}
    return {name: _varied(tensor, _random(1, name)) for name, tensor in (large or floats or integers).items()}


def _varied(tensor: Tensor, random: np.random.RandomState) -> Tensor:
    first, second = (tensor.reshape(-1)[random.randint(tensor.size, size=tensor.size)] for _ in range(2))
    if tensor.dtype.kind != "f":
        return first.reshape(tensor.shape)
    with np.errstate(all="ignore"):
        mixed = (first * 0.75 + second * 0.25).reshape(tensor.shape)
        is_same = np.allclose(mixed, tensor, rtol=1e-3, atol=0)
        return np.asarray(
            mixed * 0.5 + random.random_sample(tensor.shape) if is_same else mixed, tensor.dtype
        )


def _random(seed: int, name: str) -> np.random.RandomState:
    return np.random.RandomState([seed, zlib.crc32(name.encode())])


def _check_shapes(specs: list[TensorSpec], shapes: Shapes) -> None:
    by_name = {spec.name: spec for spec in specs}
    axes = [axis for spec in specs for axis in spec.shape or () if isinstance(axis, str)]
    for name, given in shapes.items():
        if name not in by_name and name not in axes:
            raise BadInput(
                f"the model has no input or dynamic axis '{name}'", suggest(name, [*by_name, *axes])
            )
        if isinstance(given, int) and name in axes:
            continue
        if name not in by_name:
            raise BadInput(
                f"'{name}' is an axis, and was given a shape", f"Give one length, such as {name}: 2."
            )
        shape, declared = (given,) if isinstance(given, int) else given, by_name[name].shape
        if declared is not None and (
            len(shape) != len(declared)
            or any(
                isinstance(axis, int) and axis != length for axis, length in zip(declared, shape, strict=True)
            )
        ):
            cause = f"the shape {describe_shape(shape)} does not fit '{name}'"
            raise BadInput(cause, f"The model takes {by_name[name].describe()}.")


def _shape_for(spec: TensorSpec, shapes: Shapes, named_axes: dict[str, int]) -> tuple[int, ...]:
    if spec.name in shapes:
        given = shapes[spec.name]
        return (given,) if isinstance(given, int) else given
    if spec.shape is None:
        cause = f"the model does not say what shape '{spec.name}' has"
        raise BadInput(
            cause, f"Give one, such as `shapes: {{{spec.name}: [1, 3, 224, 224]}}`, or give `inputs`."
        )
    lengths = []
    for position, axis in enumerate(spec.shape):
        length = axis if isinstance(axis, int) else _default_length(spec, position)
        # "?" is how some exporters spell an unnamed axis.
        lengths.append(
            named_axes.setdefault(axis, length) if isinstance(axis, str) and axis != "?" else length
        )
    return tuple(lengths)


def _default_length(spec: TensorSpec, position: int) -> int:
    shape = spec.shape or ()
    name = str(shape[position] or "").lower()
    is_float = spec.dtype is not None and spec.dtype.kind == "f"
    if "batch" in name or (position == 0 and len(shape) > 1 and "seq" not in name):
        return 1
    if "past" in name and "+" not in name:
        return 0
    if "channel" in name or (len(shape) == 4 and position == 1 and 3 not in shape and "seq" not in name):
        return 3
    if re.search("height|width", name) or (len(shape) == 4 and "seq" not in name):
        return IMAGE_SIDE
    if is_float and re.search("audio|wave|input_values|num_samples", f"{spec.name} {name}"):
        return AUDIO_SAMPLES
    return SEQUENCE_LENGTH


def _values(spec: TensorSpec, shape: tuple[int, ...], random: np.random.RandomState) -> Tensor:
    assert spec.dtype is not None
    name, kind = spec.name.lower(), spec.dtype.kind
    if kind == "U":
        return np.asarray(random.choice(["one", "two", "three", "four"], size=shape))
    if "mask" in name or name in ("scale_factor", "scales"):
        return np.ones(shape, spec.dtype)
    if re.search("token_type|segment", name) or (kind == "b" and math.prod(shape) == 1):
        return np.zeros(shape, spec.dtype)
    if re.search("(target|image|orig|im)_(size|shape)", name):
        return np.full(shape, IMAGE_SIDE).astype(spec.dtype)
    if kind in "fc":
        return np.asarray(random.standard_normal(shape), spec.dtype)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape).astype(spec.dtype, order="C")
    return np.asarray(random.randint(*_integer_range(spec), size=shape, dtype=np.int64), spec.dtype)


def _integer_range(spec: TensorSpec) -> tuple[int, int]:
    assert spec.dtype is not None
    if spec.dtype.kind == "b":
        return 0, 2
    if spec.index_limit:
        return 0, min(spec.index_limit, np.iinfo(spec.dtype).max)
    if spec.dtype.itemsize == 1:
        return np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max + 1
    # Otherwise small, to be a valid index, and never zero, to be a valid divisor.
    return (1, SMALL_VOCABULARY) if re.search(r"ids?$|token", spec.name.lower()) else (1, 3)
