"""Helpers that write small ONNX models for tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def declared(name, shape, dtype="float32"):
    """Declare an input or output of a graph."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save(path, nodes, inputs, outputs, constants=None, opset=13, ir_version=7, domains=(), **options):
    """Write a model of these nodes, and return its path as a string."""
    initializers = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()
    ]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=ir_version), path, **options)
    return str(path)


def unary(path, operator="Relu", shape=(2, 8), **options):
    """Write a model that applies one operator to `x` and returns `y`."""
    return save(
        path, [node(operator, ["x"], ["y"])], [declared("x", shape)], [declared("y", shape)], **options
    )


def endless(folder):
    """Write a model whose loop practically never ends, and return its entry for a matrix's `cases`."""
    state = [declared("go", [], "bool"), declared("before", [1])]
    body = helper.make_graph(
        [node("Identity", ["go"], ["again"]), node("Sin", ["before"], ["after"])],
        "body",
        [helper.make_tensor_value_info("turn", TensorProto.INT64, []), *state],
        [declared("again", [], "bool"), declared("after", [1])],
    )
    loop = node("Loop", ["turns", "always", "x"], ["y"], body=body)
    constants = {"turns": np.int64(2**62), "always": np.bool_(True)}
    model = save(folder / "endless.onnx", [loop], [declared("x", [1])], [declared("y", [1])], constants)
    np.save(folder / "one.npy", np.ones(1, "f4"))
    return {"model": model, "inputs": "one.npy", "expected": "one.npy"}
