"""Shows a small ONNX graph as text, and as a Mermaid diagram, which GitHub draws."""

from __future__ import annotations

import re
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from harness.cases.formats.onnx_lineage import reads_of
from harness.report.text import one_line, shortened

MOST_LISTED, MOST_DRAWN = 60, 25
MOST_VALUES = 8


def listing_of(path: Path) -> list[str]:
    """Return a line for each input, constant, node and output of a model, up to a limit."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    graph, nodes = model.graph, model.graph.node[:MOST_LISTED]
    weights = {tensor.name: tensor for tensor in graph.initializer}
    read = dict.fromkeys(name for node in nodes for name in reads_of(node))
    lines = [
        "opsets: " + ", ".join(f"{each.domain or 'ai.onnx'} {each.version}" for each in model.opset_import)
    ]
    lines += [f"input {_declared(value)}" for value in graph.input if value.name not in weights]
    lines += [f"const {name}: {_constant(weights[name])}" for name in read if name in weights]
    for node in nodes:
        arguments = [*(name or "_" for name in node.input), *map(_attribute, node.attribute)]
        operator = ".".join(filter(None, (node.domain, node.op_type)))
        lines.append(f"{', '.join(node.output)} = {operator}({', '.join(arguments)})")
    lines += [f"... and {len(graph.node) - len(nodes)} more nodes"] if graph.node[MOST_LISTED:] else []
    lines += [f"output {_declared(value)}" for value in graph.output]
    return [shortened(line, 300) for line in lines]


def picture_of(path: Path) -> list[str]:
    """Return the lines of a Mermaid flowchart, or none if the graph is too large to draw."""
    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    if len(graph.node) > MOST_DRAWN:
        return []
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in weights]
    makers = {name: f"i{position}" for position, name in enumerate(inputs)}
    makers |= {name: f"n{position}" for position, node in enumerate(graph.node) for name in node.output}
    lines = [f'i{position}(["{_label(name)}"])' for position, name in enumerate(inputs)]
    for position, node in enumerate(graph.node):
        lines.append(f'n{position}["{_label(node.op_type)}"]')
        lines += [f"{makers[name]} --> n{position}" for name in reads_of(node) if name in makers]
    for position, value in enumerate(graph.output):
        lines += (
            [f'{makers[value.name]} --> o{position}(["{_label(value.name)}"])']
            if value.name in makers
            else []
        )
    return ["flowchart LR", *(f"  {line}" for line in lines)]


def _label(name: str) -> str:
    return re.sub(r"[^\w./: -]", "_", one_line(name))[-40:]


def _declared(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    axes = (
        str(axis.dim_value) if axis.HasField("dim_value") else axis.dim_param or "?"
        for axis in tensor.shape.dim
    )
    return f"{value.name}: {_type_name(tensor.elem_type)}[{', '.join(axes)}]"


def _type_name(element_type: int) -> str:
    known = element_type in onnx.TensorProto.DataType.values()
    return onnx.TensorProto.DataType.Name(element_type).lower() if known else "?"


def _constant(tensor: onnx.TensorProto) -> str:
    text = f"{_type_name(tensor.data_type)}{list(tensor.dims)}"
    if tensor.data_location == onnx.TensorProto.EXTERNAL or tensor.ByteSize() > 1024:
        return text
    values = numpy_helper.to_array(tensor)
    return f"{text} = {', '.join(map(str, values.flat))}" if 0 < values.size <= MOST_VALUES else text


def _attribute(attribute: onnx.AttributeProto) -> str:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.GraphProto):
        value = f"<{' '.join(node.op_type for node in value.node)}>"
    elif isinstance(value, onnx.TensorProto):
        value = _constant(value)
    elif isinstance(value, bytes):
        value = value.decode(errors="replace")
    return f"{attribute.name}={value:.6g}" if isinstance(value, float) else f"{attribute.name}={value}"
