"""Writes a Paddle case of this folder: a convolution, a ReLU and an interpolation.

    python examples/cases/generate_paddle.py

Paddle's release decides the model's format, and so which case is written. Run it with paddlepaddle==2.6.2 for
control-conv-pdmodel, and with 3.0.0 for onednn-interpolate-pir. The expected values are computed with numpy.
"""

from pathlib import Path

import numpy as np
import paddle
from numpy.lib.stride_tricks import sliding_window_view
from paddle.base.proto import framework_pb2
from paddle.nn import functional

CASES = {"2.6.2": "control-conv-pdmodel/model.pdmodel", "3.0.0": "onednn-interpolate-pir/model.json"}


class Net(paddle.nn.Layer):
    def __init__(self, weights):
        super().__init__()
        self.conv = paddle.nn.Conv2D(3, 4, 3, bias_attr=False)
        self.conv.weight.set_value(weights)

    def forward(self, x):
        return functional.interpolate(functional.relu(self.conv(x)), scale_factor=2, mode="nearest")


def remove_call_stacks(model):
    """Remove the Python call stacks that Paddle 2 stores in a model, because they hold local paths."""
    program = framework_pb2.ProgramDesc.FromString(model.read_bytes())
    for block in program.blocks:
        for operator in block.ops:
            for attribute in operator.attrs:
                if attribute.name == "op_callstack":
                    attribute.ClearField("strings")
    model.write_bytes(program.SerializeToString())


def write(model):
    rng = np.random.default_rng(7)
    x = rng.standard_normal((1, 3, 8, 8)).astype(np.float32)
    weights = rng.standard_normal((4, 3, 3, 3)).astype(np.float32)
    net = Net(weights)
    net.eval()
    inputs = [paddle.static.InputSpec(x.shape, "float32", "x")]
    paddle.jit.save(net, str(model.with_suffix("")), input_spec=inputs)
    if model.suffix == ".pdmodel":
        remove_call_stacks(model)
        # Inference does not need this pickle.
        model.with_suffix(".pdiparams.info").unlink()

    windows = sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    y = np.maximum(np.einsum("nchwij,ocij->nohw", windows, weights), 0).repeat(2, 2).repeat(2, 3)
    config = paddle.inference.Config(str(model), str(model.with_suffix(".pdiparams")))
    (output,) = paddle.inference.create_predictor(config).get_output_names()
    np.savez(model.with_name("inputs.npz"), x=x)
    np.savez(model.with_name("expected.npz"), **{output: y.astype(np.float32)})


if __name__ == "__main__":
    if paddle.__version__ not in CASES:
        raise SystemExit(f"Run this with paddlepaddle {' or '.join(CASES)}.")
    write(Path(__file__).parent / CASES[paddle.__version__])
