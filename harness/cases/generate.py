"""Generate inputs from a seed, with the same bits on every machine.

numpy guarantees the random stream of `RandomState`, but not the arithmetic that shapes it: a compiler may
fuse a multiplication with an addition. So the values are scaled here, one operation at a time.
"""

from __future__ import annotations

import math
import re
import threading
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from harness.cases.tensors.common import MAX_TENSOR_BYTES
from harness.domain.case import Model, Tensor, TensorSpec, describe_shape
from harness.domain.sources import Distribution
from harness.errors import BadInput, suggest

Shapes = Mapping[str, int | tuple[int, ...]]
IMAGE_SIDE, SEQUENCE_LENGTH, AUDIO_SAMPLES = 224, 16, 16000
SMALL_VOCABULARY = 100
BLOCK = 1 << 18
_THREAD_STATE = threading.local()

LOG_OF_TWO, ROOT_OF_HALF = 0.6931471805599453, 0.7071067811865476
# With this many terms, the error of the logarithm's series is below a double's precision.
SERIES_TERMS = 11
PARAMETER_SIZE = 8
"""Up to this size, a vector beside a larger input is taken for a parameter: scales, a region, a shape."""


def generate_inputs(
    model: Model,
    shapes: Shapes,
    seed: int,
    distributions: Mapping[str, Distribution],
    only: Collection[str] | None,
) -> dict[str, Tensor]:
    """Return a tensor for each required input of the model.

    `distributions` overrides the default values of an input. If the user gives some inputs, `only` names the
    others.
    """
    if not model.format.has_signature:
        model = replace(
            model,
            inputs=tuple(_declared(name, shapes, distributions) for name in {**shapes, **distributions}),
        )
    names = [spec.name for spec in model.inputs if not spec.optional]
    for name in distributions.keys() - set(names):
        raise BadInput(f"the model has no input '{name}'", suggest(name, names))
    wanted = tuple(spec for spec in model.inputs if only is None or spec.name in only)
    chosen = choose_shapes(replace(model, inputs=wanted), shapes)
    return {
        spec.name: _values(spec, chosen[spec.name], random_for(seed, spec.name), distributions.get(spec.name))
        for spec in wanted
        if spec.name in chosen
    }


def _declared(name: str, shapes: Shapes, distributions: Mapping[str, Distribution]) -> TensorSpec:
    """Describe an input of a module or script from what the matrix says, since code declares none."""
    typed = (distributions[name].dtype if name in distributions else None) or "float32"
    choices = ("bool", *(f"{kind}{bits}" for kind in ("float", "int", "uint") for bits in (8, 16, 32, 64)))
    if typed not in choices or typed == "float8":
        raise BadInput(f"unknown dtype '{typed}'", suggest(typed, choices))
    return TensorSpec(name, np.dtype(typed), None)


def dynamic_shapes(model: Model, shapes: Shapes) -> dict[str, tuple[int, ...]]:
    """Return the shape that is chosen for each input whose shape the model does not fix."""
    if not model.format.has_signature:
        return {name: (given,) if isinstance(given, int) else given for name, given in shapes.items()}
    declared = {spec.name: spec.shape for spec in model.inputs}
    return {name: shape for name, shape in choose_shapes(model, shapes).items() if shape != declared[name]}


def choose_shapes(model: Model, shapes: Shapes) -> dict[str, tuple[int, ...]]:
    """Return the shape of each required input. Dynamic axes that `shapes` leaves open get usual lengths."""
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


def random_for(seed: int, name: str) -> np.random.RandomState:
    """Return a generator seeded from `seed` and `name`, which is valid until this thread's next call.

    Each thread reuses one generator, because creating one takes longer than preparing a small case.
    """
    if not hasattr(_THREAD_STATE, "random"):
        _THREAD_STATE.random = np.random.RandomState()
    random: np.random.RandomState = _THREAD_STATE.random
    random.seed([seed, zlib.crc32(name.encode())])
    return random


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
    """Guess the length of a dynamic axis from its name and its position."""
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


def _filled(spec: TensorSpec, shape: tuple[int, ...], draw: Callable[[int], Tensor]) -> Tensor:
    """Fill a tensor block by block, so that the 64-bit values from `draw` take little memory."""
    flat = np.empty(math.prod(shape), spec.dtype)
    for start in range(0, flat.size, BLOCK):
        flat[start : start + BLOCK] = draw(min(BLOCK, flat.size - start))
    return flat.reshape(shape)


def _from_distribution(
    spec: TensorSpec, shape: tuple[int, ...], random: np.random.RandomState, given: Distribution
) -> Tensor:
    """Draw a tensor from the distribution that the user gave."""
    assert spec.dtype is not None
    kind = spec.dtype.kind
    if kind not in "biuf" or given.dtype not in (None, spec.dtype.name):
        raise BadInput(f"the model takes {spec.describe()}", "Give it a file, or leave out `dtype`.")
    limits: Any = np.finfo(spec.dtype) if kind == "f" else np.iinfo("u1" if kind == "b" else spec.dtype)
    least, most = (
        float(limits.min),
        1.0 if kind == "b" else min(float(limits.max), 2.0**62 if kind != "f" else 1e300),
    )
    low, high = given.range or (least, most)
    if kind != "f":
        low, high = math.ceil(low), math.floor(high)
    if not least <= low <= high <= most or (spec.index_limit and given.range and high >= spec.index_limit):
        table = f", an index into a table of {spec.index_limit}" if spec.index_limit else ""
        raise BadInput(f"this range does not fit {spec.describe()}{table}", "Both of its ends are included.")

    def draw(count: int) -> Tensor:
        if given.kind == "uniform":
            return (
                low + (high - low) * random.random_sample(count)
                if kind == "f"
                else random.randint(int(low), int(high) + 1, count, np.int64)
            )
        values = given.mean + given.std * standard_normal(random, count)
        return np.asarray(np.clip(values if kind == "f" else values.round(), float(low), float(high)))

    return _filled(spec, shape, draw)


def _values(
    spec: TensorSpec, shape: tuple[int, ...], random: np.random.RandomState, given: Distribution | None
) -> Tensor:
    """Generate one input. Without a distribution, its name and dtype decide what values are plausible."""
    assert spec.dtype is not None
    if given is not None:
        return _from_distribution(spec, shape, random, given)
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
        return _filled(spec, shape, lambda count: standard_normal(random, count))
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
    # Other integers are small, so that they are valid indices, and never zero, so that they are valid
    # divisors.
    return (1, SMALL_VOCABULARY) if re.search(r"ids?$|token", spec.name.lower()) else (1, 3)


def standard_normal(random: np.random.RandomState, count: int) -> Tensor:
    """Draw standard normal values that are the same, to the last bit, on every machine.

    `RandomState.standard_normal` calls the C library's `log`, whose last bit depends on the library and the
    CPU. This is the same polar method on the same stream, using only operations that IEEE 754 defines
    exactly. Values come in pairs, so only the last draw from a generator may have an odd count.
    """
    values, filled = np.empty(count + count % 2), 0
    while filled < values.size:
        points = 2.0 * random.random_sample(values.size - filled) - 1.0
        x, y = points[::2], points[1::2]
        squared = x * x + y * y
        inside = np.flatnonzero((squared < 1.0) & (squared != 0.0))
        squared, end = squared[inside], filled + 2 * inside.size
        factor = np.sqrt(-2.0 * _log(squared) / squared)
        values[filled:end:2], values[filled + 1 : end : 2] = factor * y[inside], factor * x[inside]
        filled = end
    return values[:count]


def _log(values: Tensor) -> Tensor:
    """Compute a portable natural logarithm, as 2 atanh((m - 1) / (m + 1)) of a mantissa m near 1."""
    mantissa, exponent = np.frexp(values)
    is_low = mantissa < ROOT_OF_HALF
    mantissa *= 1.0 + is_low
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    squared, series = ratio * ratio, np.zeros_like(ratio)
    for term in reversed(range(SERIES_TERMS)):
        series *= squared
        series += 2.0 / (2 * term + 1)
    return np.asarray((exponent - is_low) * LOG_OF_TWO + ratio * series)


def names_to_vary(inputs: Mapping[str, Tensor]) -> list[str]:
    """Return the inputs that look like data, as opposed to parameters such as scales or sizes.

    These are changed in a second inference, which detects an output that ignores its input.
    """
    floats = [name for name, t in inputs.items() if t.dtype.kind == "f" and t.size]
    integers = [name for name, t in inputs.items() if t.dtype.kind in "iu" and t.size and t.min() < t.max()]
    large = [
        name for name in floats + integers if inputs[name].ndim > 1 or inputs[name].size > PARAMETER_SIZE
    ]
    # A small table of image sizes has two axes, but is still a parameter.
    largest = max((inputs[name].size for name in large), default=0)
    return (
        [name for name in large if inputs[name].size > PARAMETER_SIZE or largest < 1000] or floats or integers
    )


def varied(name: str, tensor: Tensor) -> Tensor:
    """Return a tensor of the same shape and dtype, with different values in the same range."""
    flat, random = tensor.reshape(-1), random_for(1, name)
    other = np.empty_like(flat, subok=False)
    for start in range(0, flat.size, BLOCK):
        # Values are sampled from nearby, because random reads across a large tensor are slow.
        block, near = flat[start : start + BLOCK], flat[max(0, start - BLOCK) : start + BLOCK]
        first, second = (near[random.randint(near.size, size=block.size)] for _ in range(2))
        with np.errstate(all="ignore"):
            if tensor.dtype.kind == "f":
                first = first * 0.75 + second * 0.25
                if np.allclose(first, block, rtol=1e-3, atol=0):
                    first = first * 0.5 + random.random_sample(block.size)
            other[start : start + BLOCK] = first
    return other.reshape(tensor.shape)
