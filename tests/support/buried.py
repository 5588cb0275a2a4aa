"""Hides a small faulty ONNX graph in a large healthy one, with branches before, after and beside it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

UNARY = ("Tanh", "Sigmoid", "Relu", "Neg", "Abs")
SIDE_SHAPE = (1, 4, 8, 8)
CONVOLUTION = {"kernel_shape": [3, 3], "pads": [1] * 4}


class Filler:
    """Builds the healthy nodes, and the constants that they use."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.RandomState(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: object) -> str:
        """Append a node, and return the name of its output."""
        name = f"filler_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output or name], f"{name}_node", **attributes))
        return output or name

    def constant(self, value: np.ndarray | float) -> str:
        name = f"weight_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def chain(self, source: str, count: int, output: str | None = None, convolves: bool = False) -> str:
        """Append at least `count` nodes after `source`, and return the name of the last output.

        Each group of nodes adds its result to its own input, so an error upstream still shows downstream.
        """
        end = len(self.nodes) + count
        while True:
            left = self.add(self.random.choice(UNARY), source)
            if convolves:
                left = self.add("Conv", left, self.constant(self.random.randn(4, 4, 3, 3) / 6), **CONVOLUTION)
            right = self.add("Mul", source, self.constant(self.random.uniform(0.5, 1.5)))
            joined = self.add("Tanh", self.add("Sub", left, self.add("Sigmoid", right)))
            scaled = self.add("Mul", joined, self.constant(0.05))
            is_last = len(self.nodes) + 1 >= end
            source = self.add("Add", source, scaled, output=output if is_last else None)
            if is_last:
                return source


def bury(case: Path, folder: Path, at_end: bool = False, nodes: int = 210) -> tuple[Path, Path]:
    """Write the large model and its inputs to `folder`, and return both paths.

    With `at_end`, no nodes follow the faulty graph. Some faults show only just before an output.
    """
    model, inputs = onnx.load(case / "model.onnx"), dict(np.load(case / "inputs.npz"))
    graph, filler = model.graph, Filler(seed=0)
    heads = [value for value in graph.input if value.type.tensor_type.elem_type == TensorProto.FLOAT]
    tails = [value for value in graph.output if value.type.tensor_type.elem_type == TensorProto.FLOAT]
    tails = [] if at_end else tails
    share = nodes // (len(heads) + len(tails) + 1) + 1
    for value in heads:
        filler.chain(f"raw_{value.name}", share, output=value.name)
        inputs[f"raw_{value.name}"] = inputs.pop(value.name)
        value.name = f"raw_{value.name}"
    side = filler.chain("side", share // 2, convolves=True)
    filler.nodes += graph.node
    filler.chain(side, share - share // 2, output="side_out", convolves=True)
    for value in tails:
        value.name = filler.chain(value.name, share, output=f"final_{value.name}")
    ordered = [onnx.NodeProto.FromString(node.SerializeToString()) for node in filler.nodes]
    del graph.node[:]
    graph.node.extend(ordered)
    graph.initializer.extend(filler.constants)
    graph.input.append(helper.make_tensor_value_info("side", TensorProto.FLOAT, SIDE_SHAPE))
    graph.output.append(helper.make_tensor_value_info("side_out", TensorProto.FLOAT, SIDE_SHAPE))
    inputs["side"] = filler.random.randn(*SIDE_SHAPE).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "buried.onnx")
    np.savez(folder / "buried.npz", **inputs)
    return folder / "buried.onnx", folder / "buried.npz"
