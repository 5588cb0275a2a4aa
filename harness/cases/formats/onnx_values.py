"""Describe the inputs and outputs that an ONNX graph declares, whatever their types."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from harness.cases.formats.onnx_types import CARRIED_TYPES, proto
from harness.domain.case import Container, TensorSpec
from harness.worker.values import STRUCTURE

TYPES = proto.TensorProto


def declared_spec(value: proto.ValueInfoProto) -> TensorSpec:
    """Describe a value. Its dtype is None if it can't be carried, as a sequence of sequences can't."""
    kind, key_type = value.type, None
    containers: list[Container] = []
    if kind.HasField("optional_type"):
        containers.append("optional")
        kind = kind.optional_type.elem_type
    if kind.HasField("sequence_type"):
        containers.append("sequence")
        kind = kind.sequence_type.elem_type
    if kind.HasField("map_type"):
        containers.append("map")
        key_type = str if kind.map_type.key_type == TYPES.STRING else int
        kind = kind.map_type.value_type
    tensor = kind.tensor_type
    axes = tuple(
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param or None
        for axis in tensor.shape.dim
    )
    shape = axes if tensor.HasField("shape") else None
    if tensor.elem_type == TYPES.BFLOAT16 and not containers:
        return TensorSpec(value.name, np.dtype(np.float32), shape, precision="bf16", is_bfloat16=True)
    if (dtype := CARRIED_TYPES.get(tensor.elem_type)) is None:
        return TensorSpec(value.name, None, None if containers else shape)
    if "map" in containers:
        shape = (None,)
    if "sequence" in containers and shape is not None:
        shape = (None, *shape)
    return TensorSpec(value.name, dtype, shape, containers=tuple(containers), key_type=key_type)


def input_spec(value: proto.ValueInfoProto) -> TensorSpec:
    """Describe an input. A map is carried only as an output."""
    spec = declared_spec(value)
    return TensorSpec(spec.name, None, None) if "map" in spec.containers else spec


def output_spec(value: proto.ValueInfoProto, graph: proto.GraphProto) -> TensorSpec:
    """Describe an output, with the keys of its maps if a ZipMap makes them."""
    spec, name = declared_spec(value), value.name
    for node in reversed(graph.node) if "map" in spec.containers else ():
        if name in node.output and node.op_type == "Identity" and node.input:
            name = node.input[0]
        elif name in node.output and node.op_type == "ZipMap":
            texts = tuple(text.decode(errors="replace") for each in node.attribute for text in each.strings)
            numbers = tuple(key for each in node.attribute for key in each.ints)
            keys = texts or numbers
            return replace(spec, keys=keys if len(set(keys)) == len(keys) else None)
    return spec


def with_structures(specs: Iterable[TensorSpec]) -> Iterator[TensorSpec]:
    """Yield each value, and after a sequence, a map or an optional, the tensor that holds its structure."""
    for spec in specs:
        yield spec
        if spec.containers:
            name = spec.name + STRUCTURE
            yield TensorSpec(name, np.dtype(str), (), True, sources=spec.sources, structure_of=spec.name)
