"""Other usual shapes and values to generate, for a model that refuses the default ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from harness.cases.generate import IMAGE_SIDE, SEQUENCE_LENGTH, choose_shapes
from harness.domain.case import Model, TensorSpec, describe_shape
from harness.domain.plan import CaseSpec
from harness.domain.sources import Distribution

LENGTHS = (512, 256, 1, 128, 64, 32, 8, 77, 80, 160, 400, 480, 576, 1024, 1536, 3000, 16000)
"""The usual numbers of tokens, of audio samples in a frame, and of spectrogram bins and frames."""
IMAGE_SIZES = (
    (48, 320),
    (32, 320),
    *((side, side) for side in (256, 64, 32, 28, 128, 112, 299, 384, 512, 640)),
)
"""The usual heights and widths. The first two are those of lines of text."""
SAMPLE_RATES = (16000, 8000, 22050, 44100, 48000)
SAMPLE_RATE_NAME = re.compile(r"^(sr|fs)$|rate|freq", re.IGNORECASE)
LENGTH_NAME = re.compile(r"len(gth)?s?$", re.IGNORECASE)
QUOTED_SIZES = re.compile(r"[{\[(][-\d, ]+[)\]}]|(?<=Expected: )\d+")
MOST_QUOTED = 6
LONGEST_QUOTED = 1 << 16
Shapes = dict[str, tuple[int, ...]]


def other_specs(spec: CaseSpec, model: Model, refusal: str) -> Iterator[CaseSpec]:
    """Yield the case with other `shapes` and `generate`, the likeliest first. What the user set is kept.

    `refusal` is the runtime's error, which often quotes the size that it wants.
    """
    inputs = [each for each in model.inputs if not each.optional]
    default = choose_shapes(model, spec.shapes)
    free = [each for each in inputs if each.name not in spec.generate]
    seen: list[tuple[Shapes, dict[str, Distribution]]] = [(default, {})]
    usual_shapes = (default, *_other_shapes(inputs, default, spec.shapes, _quoted_sizes(refusal)))
    tries = [(default, values) for values in _other_values(free, default)]
    tries[1:1] = [(shapes, _usual_values(free, shapes)) for shapes in usual_shapes]
    for shapes, values in tries:
        if (shapes, values) not in seen:
            seen.append((shapes, values))
            yield replace(spec, shapes={**spec.shapes, **shapes}, generate={**values, **spec.generate})


def describe_change(before: CaseSpec, after: CaseSpec, model: Model) -> str:
    """Say which shapes and values `after` uses in place of the default ones."""
    was, now = (choose_shapes(model, each.shapes) for each in (before, after))
    parts = [f"{name} of shape {describe_shape(shape)}" for name, shape in now.items() if shape != was[name]]
    for name, distribution in after.generate.items():
        if name not in before.generate and distribution.range:
            low, high = distribution.range
            parts.append(f"{name} = {low:g}" if low == high else f"{name} from {low:g} to {high:g}")
    return ", ".join(parts)


def _quoted_sizes(refusal: str) -> list[int]:
    numbers = (int(each) for quote in QUOTED_SIZES.findall(refusal) for each in re.findall(r"\d+", quote))
    return [each for each in dict.fromkeys(numbers) if 1 < each <= LONGEST_QUOTED][-MOST_QUOTED:]


def _other_shapes(
    inputs: list[TensorSpec], default: Shapes, given: Mapping[str, object], quoted: list[int]
) -> Iterator[Shapes]:
    """Yield shapes that differ from the default in the axes that neither the model nor the user fixed."""
    pinned = {*given, *(axis for each in inputs if each.name in given for axis in each.shape or ())}

    def with_lengths(
        length: int | None, size: tuple[int, int], channels: int = 3, is_shared: bool = True
    ) -> Shapes:
        """Without `is_shared`, only the first input gets `length`. In a state, a free axis is the batch."""
        shapes, named, first = dict(default), dict[str, int](), None
        for each in (each for each in inputs if each.name not in given):
            lengths, sides = list(default[each.name]), list(size)
            for position, axis in enumerate(each.shape or ()):
                if isinstance(axis, int) or (axis is not None and axis in pinned):
                    continue
                if lengths[position] == IMAGE_SIDE:
                    lengths[position] = sides.pop(0) if sides else size[-1]
                elif lengths[position] == 3:
                    lengths[position] = channels
                elif lengths[position] >= SEQUENCE_LENGTH or len(lengths) == 1:
                    first = first or each.name
                    lengths[position] = (
                        (length or lengths[position]) if is_shared or first == each.name else 1
                    )
                if axis not in (None, "?"):
                    lengths[position] = named.setdefault(str(axis), lengths[position])
            shapes[each.name] = tuple(lengths)
        return shapes

    square = (IMAGE_SIDE, IMAGE_SIDE)
    for channels in (3, 1):
        yield from (with_lengths(None, size, channels) for size in (square, *IMAGE_SIZES))
    for length in (None, *LENGTHS[:2], *quoted, *LENGTHS[2:]):
        yield from (with_lengths(length, square, is_shared=is_shared) for is_shared in (False, True))


def _constant(value: int) -> Distribution:
    return Distribution("uniform", (value, value))


def _holds(spec: TensorSpec, value: int) -> bool:
    """Return whether the input is a number, and can take this value."""
    if spec.dtype is None or spec.dtype.kind not in "iuf" or (spec.index_limit or value + 1) <= value:
        return False
    return value < 1 << (8 * spec.dtype.itemsize - 1)


def _usual_values(
    inputs: list[TensorSpec], shapes: Shapes, rate: int = SAMPLE_RATES[0]
) -> dict[str, Distribution]:
    """Give a sample rate, or the length of the longest input, to the inputs whose names ask for one."""
    longest = max((length for shape in shapes.values() for length in shape[1:]), default=1)
    values = {each.name: rate for each in inputs if SAMPLE_RATE_NAME.search(each.name)}
    values |= {each.name: longest for each in inputs if LENGTH_NAME.search(each.name)}
    return {
        each.name: _constant(values[each.name])
        for each in inputs
        if each.name in values and len(shapes[each.name]) < 2 and _holds(each, values[each.name])
    }


def _other_values(inputs: list[TensorSpec], shapes: Shapes) -> Iterator[dict[str, Distribution]]:
    """Yield values for the default shapes: each sample rate, positive floats, and constant integers."""
    yield from (_usual_values(inputs, shapes, rate) for rate in SAMPLE_RATES)
    usual = _usual_values(inputs, shapes)
    kinds = {each.name: each.dtype.kind for each in inputs if each.dtype is not None}
    positive = {name: Distribution("uniform", (0.1, 1)) for name, kind in kinds.items() if kind == "f"}
    yield positive | usual
    integers = [each for each in inputs if kinds.get(each.name) in ("i", "u")]
    for value in (0, 1):
        yield {each.name: _constant(value) for each in integers if _holds(each, value)} | usual
    lone = [each for each in integers if shapes[each.name] in ((), (1,))]
    yield {each.name: _constant(SAMPLE_RATES[0]) for each in lone if _holds(each, SAMPLE_RATES[0])} | usual
