"""Writes the smoke models, each a convolution and two activations. numpy computes the expected values.

Run it with a Python that has onnx and paddlepaddle 2.6, whose `.pdmodel` every later release reads.
"""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

HERE = Path(__file__).parent
RANDOM = np.random.RandomState(0)
X = RANDOM.standard_normal((1, 3, 6, 7)).astype(np.float32)
KERNEL = RANDOM.standard_normal((4, 3, 3, 3)).astype(np.float32)
WINDOWS = np.lib.stride_tricks.sliding_window_view(X.astype(np.float64), (1, 1, 3, 3))[..., 0, 0, :, :]
CONVOLVED = np.einsum("nchwij,ocij->nohw", WINDOWS, KERNEL)
Y = (np.maximum(CONVOLVED, 0) + np.tanh(CONVOLVED)).astype(np.float32)


def write_onnx() -> None:
    nodes = [
        helper.make_node("Conv", ["x", "kernel"], ["c"], kernel_shape=[3, 3]),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("Tanh", ["c"], ["t"]),
        helper.make_node("Add", ["r", "t"], ["y"]),
    ]
    x, y = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, t.shape) for n, t in (("x", X), ("y", Y))
    )
    graph = helper.make_graph(nodes, "control", [x], [y], [numpy_helper.from_array(KERNEL, "kernel")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    onnx.save(model, HERE / "smoke.onnx")


def write_paddle() -> None:
    paddle: Any = importlib.import_module("paddle")
    paddle.enable_static()
    x = paddle.static.data("x", X.shape, "float32")
    initial = paddle.nn.initializer.Assign(KERNEL)
    kernel = paddle.static.create_parameter(KERNEL.shape, "float32", default_initializer=initial)
    convolved = paddle.nn.functional.conv2d(x, kernel)
    y = paddle.nn.functional.relu(convolved) + paddle.tanh(convolved)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(str(HERE / "smoke"), [x], [y], executor)
    # Each operator keeps the call stack that made it, with the paths of whoever ran this.
    program = paddle.static.deserialize_program((HERE / "smoke.pdmodel").read_bytes())
    for operator in program.global_block().ops:
        operator._remove_attr("op_callstack")
    (HERE / "smoke.pdmodel").write_bytes(program.desc.serialize_to_string())


if __name__ == "__main__":
    np.save(HERE / "input.npy", X)
    np.save(HERE / "kernel.npy", KERNEL)
    np.save(HERE / "expected.npy", Y)
    write_onnx()
    write_paddle()
