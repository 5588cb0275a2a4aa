"""Read the inputs, outputs and weight files of an ONNX model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from harness.cases.files import check_weights, damaged
from harness.cases.formats.onnx_lineage import Lineage, all_nodes, constants_in, trace
from harness.cases.formats.onnx_types import proto
from harness.cases.formats.onnx_values import declared_spec, input_spec, output_spec, with_structures
from harness.domain.case import Model, TensorSpec
from harness.domain.model_formats import ONNX
from harness.domain.status import coarsest
from harness.errors import BadInput

TYPES = proto.TensorProto
VALUE_PRESERVING_OPS = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")


def read_onnx(path: Path) -> Model:
    """Describe an ONNX file, or raise BadInput if it or its external data is damaged."""
    message = _parse(path)
    graph = message.graph
    nodes = list(
        all_nodes([*graph.node, *(node for function in message.functions for node in function.node)])
    )
    constants = _constants(graph, nodes)
    weights = _external_files(path, constants)
    for file, size in weights.items():
        check_weights(file, size)
    defaults = {tensor.name for tensor in graph.initializer}
    limits, lineages = _index_limits(graph), trace(graph)
    inputs = (
        replace(input_spec(value), optional=value.name in defaults, index_limit=limits.get(value.name))
        for value in graph.input
    )
    outputs = (_with_lineage(output_spec(value, graph), lineages.get(value.name)) for value in graph.output)
    return Model(
        path=path,
        format=ONNX,
        inputs=tuple(with_structures(inputs)),
        outputs=tuple(with_structures(outputs)),
        node_count=len(nodes),
        weights=tuple(weights),
    )


def external_data_of(path: Path) -> list[Path]:
    """Return the paths of the files in which an ONNX model keeps its weights."""
    graph = _parse(path).graph
    return list(_external_files(path, _constants(graph, list(all_nodes(graph.node)))))


def _parse(path: Path) -> proto.ModelProto:
    try:
        message = proto.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        raise damaged(path, "an ONNX model") from None
    # A file that is cut between two fields still parses. It then lacks the opsets, which follow the graph.
    if not message.graph.output or (message.ir_version >= 3 and not message.opset_import):
        raise damaged(path, "an ONNX model")
    return message


def _constants(graph: proto.GraphProto, nodes: list[proto.NodeProto]) -> list[proto.TensorProto]:
    return [*graph.initializer, *constants_in(nodes)]


def _external_files(path: Path, constants: list[proto.TensorProto]) -> dict[Path, int]:
    """Map each external data file to the smallest size that holds all its tensors."""
    sizes: dict[Path, int] = {}
    for tensor in constants:
        if tensor.data_location == TYPES.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            location = Path(os.path.normpath(entries.get("location", "")))
            if location.is_absolute() or ".." in location.parts:
                cause = f"{path} keeps weights at '{location}', outside its own folder"
                raise BadInput(cause, "Save the model again, with its external data beside it.")
            end = sum(int(entries[key]) for key in ("offset", "length") if entries.get(key, "").isdecimal())
            sizes[path.parent / location] = max(sizes.get(path.parent / location, 0), end)
    return sizes


def _index_limits(graph: proto.GraphProto) -> dict[str, int]:
    """Map each input that is used as an index to the length of the shortest table that it looks up."""
    shapes: dict[str, Any] = {tensor.name: tensor.dims for tensor in graph.initializer}
    shapes |= {value.name: declared_spec(value).shape for value in graph.input if value.name not in shapes}
    origin = {value.name: value.name for value in graph.input}
    limits: dict[str, int] = {}
    for node in graph.node:
        if node.op_type in VALUE_PRESERVING_OPS and node.input and node.output and node.input[0] in origin:
            origin[node.output[0]] = origin[node.input[0]]
        elif (
            node.op_type in ("Gather", "GatherElements") and len(node.input) == 2 and node.input[1] in origin
        ):
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
            shape, name = shapes.get(node.input[0]) or (), origin[node.input[1]]
            if -len(shape) <= axis < len(shape) and isinstance(shape[axis], int):
                limits[name] = min(limits.get(name, shape[axis]), shape[axis])
    return limits


def _with_lineage(spec: TensorSpec, lineage: Lineage | None) -> TensorSpec:
    if lineage is None:
        return spec
    return replace(spec, precision=coarsest(spec.precision, *lineage.precisions), sources=lineage.inputs)


def shape_conflict(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> str | None:
    """Return the error that ONNX's shape inference gives for inputs of these shapes, or None."""
    import onnx

    message = _parse(path)
    del message.graph.value_info[:]
    for value in message.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")

    def inference_error() -> str | None:
        try:
            onnx.shape_inference.infer_shapes(message, strict_mode=True)
        except (onnx.shape_inference.InferenceError, ValueError) as error:
            return str(error).strip().partition("\n")[0]
        return None

    if inference_error():
        return None  # Inference fails on this graph with any shapes, so the inputs are not at fault.
    for value in message.graph.input:
        for axis, length in zip(value.type.tensor_type.shape.dim, shapes.get(value.name, ()), strict=False):
            axis.dim_value = length
    return inference_error()
