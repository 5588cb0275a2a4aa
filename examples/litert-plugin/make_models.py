"""Writes the smoke model and the example model. Run it with a Python that has ai-edge-litert 2.x.

The smoke model's expected values come from numpy, so they don't depend on any release of LiteRT.
"""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

HERE = Path(__file__).parent


class Graph:
    """Builds a model of one subgraph. Tensors are referred to by their index."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.model = schema.ModelT(3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()])

    def tensor(self, name: str, shape: list[int]) -> int:
        """Add a float tensor. An axis of -1 is dynamic."""
        lengths = [abs(length) for length in shape]
        self.graph.tensors.append(schema.TensorT(name=name, shape=lengths, shapeSignature=shape))
        return len(self.graph.tensors) - 1

    def constant(self, name: str, value: np.ndarray) -> int:
        index = self.tensor(name, list(value.shape))
        self.graph.tensors[index].type = getattr(schema.TensorType, value.dtype.name.upper())
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(np.frombuffer(value.tobytes(), np.uint8)))
        return index

    def node(self, operator: str, inputs: list[int], output: int, options: str | None = None) -> int:
        code = getattr(schema.BuiltinOperator, operator)
        node = schema.OperatorT(len(self.model.operatorCodes), inputs, [output])
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            node.builtinOptions = getattr(schema, f"{options}T")()
        self.model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        self.graph.operators.append(node)
        return output

    def save(self, path: Path, x: int, y: int) -> None:
        self.graph.inputs, self.graph.outputs = [x], [y]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())


def write_smoke_model(folder: Path) -> None:
    """Write a dense layer followed by tanh, with a dynamic batch."""
    random = np.random.RandomState(0)
    values, weights, bias = (random.standard_normal(shape).astype("f4") for shape in ((3, 8), (4, 8), 4))
    graph = Graph()
    x = graph.tensor("x", [-1, 8])
    operands = [x, graph.constant("weights", weights), graph.constant("bias", bias)]
    dense = graph.node("FULLY_CONNECTED", operands, graph.tensor("dense", [-1, 4]), "FullyConnectedOptions")
    graph.save(folder / "model.tflite", x, graph.node("TANH", [dense], graph.tensor("y", [-1, 4])))
    np.save(folder / "input.npy", values)
    np.save(folder / "expected.npy", np.tanh(values.astype("f8") @ weights.T + bias).astype("f4"))


def write_repeated_axis(path: Path) -> None:
    """Write a maximum over the axes 1 and -3, which are the same axis of a 4-D tensor."""
    graph = Graph()
    x = graph.tensor("x", [2, 3, 4, 5])
    operands = [x, graph.constant("axes", np.int32([1, -3]))]
    graph.save(path, x, graph.node("REDUCE_MAX", operands, graph.tensor("y", [2, 4, 5]), "ReducerOptions"))


if __name__ == "__main__":
    write_smoke_model(HERE / "infermatrix_litert" / "smoke_model")
    write_repeated_axis(HERE / "repeated-axis.tflite")
