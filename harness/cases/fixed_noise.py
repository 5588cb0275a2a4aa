"""Copying an ONNX model with fixed noise in place of its random operators, so that runs can be compared.

The noise is a constant that is repeated to fill whatever shape the operator gives. That works for a shape
which depends on the data, and inside a branch or a loop.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter

from harness.cases.formats.onnx_lineage import all_nodes, subgraphs
from harness.cases.generate import random_for, standard_normal
from harness.cases.random_operators import NodeTest, RandomModel
from harness.domain.case import Model, Tensor

NOISE_LENGTH = 16381
"""This is a prime, so that the rows of a tensor do not repeat."""
OLDEST_OPSET = 11
FLOAT, INT32 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT32


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """Return the values of a node's attributes, by name."""
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def with_fixed_noise(
    model: Model, found: RandomModel, folder: Path
) -> tuple[Model, list[onnx.NodeProto]] | None:
    """Write the copy in `folder`, and return it with the nodes that it replaces.

    Return None if ONNX's tools can't inline the model's functions or convert it from an old opset.
    """
    message = found.message
    try:
        if any(map(found.is_random, all_nodes(node for each in message.functions for node in each.node))):
            message = onnx.inliner.inline_local_functions(message)
        if any(
            each.domain in ("", "ai.onnx") and each.version < OLDEST_OPSET for each in message.opset_import
        ):
            message = onnx.version_converter.convert_version(message, OLDEST_OPSET)
        types = _element_types(onnx.shape_inference.infer_shapes(message).graph)
    except (
        RuntimeError,
        ValueError,
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        onnx.version_converter.ConvertError,
    ):
        return None
    replaced = list(_rewrite(message.graph, found.is_random, types, count()))
    weights = tuple(folder / path.relative_to(model.path.parent) for path in model.weights)
    for source, copy in zip(model.weights, weights, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    (path := folder / model.path.name).write_bytes(message.SerializeToString())
    return replace(model, path=path, weights=weights), replaced


def _element_types(graph: onnx.GraphProto) -> dict[str, int]:
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for inner in (inner for node in graph.node for inner in subgraphs(node)):
        types |= _element_types(inner)
    return types


def _rewrite(
    graph: onnx.GraphProto, is_random: NodeTest, types: dict[str, int], numbers: Iterator[int]
) -> Iterator[onnx.NodeProto]:
    """Replace the random nodes of a graph and its subgraphs, and yield each one."""
    position = 0
    while position < len(graph.node):
        node = graph.node[position]
        for inner in subgraphs(node):
            yield from _rewrite(inner, is_random, types, numbers)
        if not is_random(node):
            position += 1
            continue
        original = onnx.NodeProto.FromString(node.SerializeToString())
        yield original
        del graph.node[position]
        input_type = types.get(original.input[0]) if original.input else None
        for each in _Replacement(original, input_type or FLOAT, next(numbers)).nodes:
            graph.node.insert(position, each)
            position += 1


class _Replacement:
    """The nodes that compute one random operator's outputs from fixed noise."""

    def __init__(self, node: onnx.NodeProto, input_type: int, number: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._prefix = f"fixed_noise_{number}"
        self._random = random_for(number, "noise")
        attributes = attributes_of(node)
        if node.op_type == "Dropout":
            results = self._dropout(node.input[0], node.input[1], node.input[2], input_type)
        elif node.op_type == "Multinomial":
            drawn = self._multinomial(node.input[0], attributes.get("sample_size", 1))
            results = [self._add("Cast", drawn, to=attributes.get("dtype", INT32))]
        else:
            results = [
                self._add("Cast", self._draw(node, attributes), to=attributes.get("dtype", input_type))
            ]
        for result, output in zip(results, node.output, strict=False):
            self.nodes += [onnx.helper.make_node("Identity", [result], [output])] if output else []

    def _draw(self, node: onnx.NodeProto, attributes: dict[str, Any]) -> str:
        shape = self._add("Shape", node.input[0]) if node.input else self._integers(*attributes["shape"])
        if node.op_type == "Bernoulli":
            return self._add("Less", self._filled(shape, self._uniform()), self._float(node.input[0]))
        if node.op_type.startswith("RandomNormal"):
            normal = standard_normal(self._random, NOISE_LENGTH)
            return self._filled(shape, attributes.get("mean", 0.0) + attributes.get("scale", 1.0) * normal)
        low, high = attributes.get("low", 0.0), attributes.get("high", 1.0)
        return self._filled(shape, low + (high - low) * self._uniform())

    def _dropout(self, data: str, ratio: str, is_training: str, data_type: int) -> list[str]:
        ratio = self._float(ratio) if ratio else self._constant(np.array(0.5, "f4"))
        ratio = self._add("Mul", ratio, self._float(is_training))
        kept = self._add(
            "Not", self._add("Less", self._filled(self._add("Shape", data), self._uniform()), ratio)
        )
        gain = self._add("Div", self._float(kept), self._add("Sub", self._constant(np.array(1, "f4")), ratio))
        return [self._add("Mul", data, self._add("Cast", gain, to=data_type)), kept]

    def _multinomial(self, logits: str, samples: int) -> str:
        """Pick the largest logit after adding Gumbel noise, which amounts to sampling from the softmax."""
        rows = self._add("Reshape", self._float(logits), self._integers(0, 1, -1))
        shape = self._add("Mul", self._add("Shape", rows), self._integers(1, samples, 1))
        noisy = self._add("Add", rows, self._filled(shape, -np.log(-np.log(self._uniform()))))
        return self._add("ArgMax", noisy, axis=2, keepdims=0)

    def _filled(self, shape: str, noise: Tensor) -> str:
        """Repeat the noise until it fills a tensor of this shape."""
        zeros = self._add("ConstantOfShape", shape)
        size = self._add("Shape", self._add("Reshape", zeros, self._integers(-1)))
        repeats = self._add("Add", self._add("Div", size, self._integers(noise.size)), self._integers(1))
        repeated = self._add("Tile", self._constant(noise.astype("f4")), repeats)
        return self._add("Reshape", self._add("Slice", repeated, self._integers(0), size), shape)

    def _uniform(self) -> Tensor:
        return self._random.random_sample(NOISE_LENGTH)

    def _float(self, name: str) -> str:
        return self._add("Cast", name, to=FLOAT)

    def _integers(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _constant(self, value: Tensor) -> str:
        return self._add("Constant", value=onnx.numpy_helper.from_array(value))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Append a node, and return the name of its output."""
        name = f"{self._prefix}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        return name
