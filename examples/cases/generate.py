"""Writes the model, inputs and expected outputs of each ONNX case in this folder.

    python examples/cases/generate.py

The expected values are computed with numpy, never by a runtime. Each function below builds the case of the
same name from a freshly seeded generator. generate_paddle.py writes the Paddle cases.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

SEED = 7
BUILDERS = {}


@dataclass
class Case:
    """A graph with its tensors, each of which is keyed by its name in the graph."""

    nodes: list
    inputs: dict
    expected: dict
    constants: dict = field(default_factory=dict)
    opset: int = 13


def case(build):
    """Register a function as the builder of the folder that has its name."""
    BUILDERS[build.__name__.replace("_", "-")] = build
    return build


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def int64(*values):
    return np.array(values, np.int64)


def convolve(x, weights, pad=0):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    return np.einsum("nchwij,ocij->nohw", sliding_window_view(padded, weights.shape[2:], (2, 3)), weights)


def declare(name, value):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


# These cases have faults in ONNX Runtime.


@case
def einsum_empty_crash(rng):
    """Multiply two matrices over an axis of length zero."""
    a, b = np.zeros((3, 0), np.float32), np.zeros((0, 4), np.float32)
    return Case([node("Einsum", ["a", "b"], ["y"], equation="ik,kj->ij")], {"a": a, "b": b}, {"y": a @ b})


@case
def if_inline_initializer_load(rng):
    """Branch on a constant, where each branch owns an initializer of more than 127 bytes."""
    x, a, b = (normal(rng, 64) for _ in range(3))

    def branch(name, operator, weights):
        nodes = [node(operator, ["x", f"{name}_w"], [f"{name}_y"])]
        constants = [numpy_helper.from_array(weights, f"{name}_w")]
        return helper.make_graph(nodes, name, [], [declare(f"{name}_y", x)], constants)

    branches = {"then_branch": branch("yes", "Add", a), "else_branch": branch("no", "Mul", b)}
    return Case([node("If", ["cond"], ["y"], **branches)], {"x": x}, {"y": x + a}, {"cond": True})


@case
def layernorm_large_mean_nan(rng):
    """Normalise finite rows whose mean is far larger than their spread."""
    x = np.array([[30000.0], [50000.0], [70000.0], [90000.0]]) + np.arange(8)
    centred = x - x.mean(-1, keepdims=True)
    y = centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    nodes = [node("LayerNormalization", ["x", "g", "b"], ["y"], axis=-1, epsilon=1e-5)]
    constants = {"g": np.ones(8, np.float32), "b": np.zeros(8, np.float32)}
    return Case(nodes, {"x": x.astype(np.float32)}, {"y": y}, constants, opset=17)


@case
def max_fp16_slow(rng):
    """Take the float16 Max of two million values, which the graph expands to keep the files small."""
    a, b = (rng.normal(size=(1, 2048)).astype(np.float16) for _ in range(2))
    nodes = [
        node("Expand", ["a", "shape"], ["ea"]),
        node("Expand", ["b", "shape"], ["eb"]),
        node("Max", ["ea", "eb"], ["m"]),
        node("Gather", ["m", "row"], ["y"], axis=0),
    ]
    constants = {"shape": int64(1024, 2048), "row": int64(1023)}
    return Case(nodes, {"a": a, "b": b}, {"y": np.maximum(a, b)}, constants)


@case
def pad_avgpool_fusion(rng):
    """Pad with zeros and then average. The zeros must count in the mean."""
    x = rng.uniform(1, 5, (1, 2, 5, 5)).astype(np.float32)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    y = sliding_window_view(padded, (3, 3), (2, 3)).mean((-1, -2), dtype=np.float64)
    nodes = [
        node("Pad", ["x", "pads"], ["p"], mode="constant"),
        node("AveragePool", ["p"], ["y"], kernel_shape=[3, 3], pads=[0, 0, 0, 0]),
    ]
    return Case(nodes, {"x": x}, {"y": y}, {"pads": int64(0, 0, 1, 1, 0, 0, 1, 1)})


@case
def qdq_matmul_avx2_saturation(rng):
    """Multiply large uint8 activations by large int8 weights."""
    x = rng.integers(200, 256, (4, 16)).astype(np.uint8)
    w = rng.integers(90, 128, (16, 8)).astype(np.int8)
    nodes = [
        node("DequantizeLinear", ["x", "xs", "xz"], ["xf"]),
        node("DequantizeLinear", ["w", "ws", "wz"], ["wf"]),
        node("MatMul", ["xf", "wf"], ["y"]),
    ]
    constants = {"w": w, "xs": np.float32(1 / 64), "xz": np.uint8(0)}
    constants |= {"ws": np.float32(1 / 128), "wz": np.int8(0)}
    return Case(nodes, {"x": x}, {"y": (x / 64) @ (w.astype(np.float64) / 128)}, constants)


@case
def scatternd_add_race(rng):
    """Add many updates to the same few indices, which the graph repeats to keep the files small."""
    updates, x = 400_000, np.zeros((4, 8), np.float32)
    nodes = [
        node("Tile", ["idx", "reps"], ["i"]),
        node("Expand", ["step", "shape"], ["u"]),
        node("ScatterND", ["x", "i", "u"], ["y"], reduction="add"),
    ]
    inputs = {"x": x, "idx": int64([0], [1], [2], [3]), "step": np.ones(1, np.float32)}
    constants = {"reps": int64(updates // 4, 1), "shape": int64(updates, 8)}
    return Case(nodes, inputs, {"y": x + updates // 4}, constants, opset=16)


@case
def skip_rmsnorm_fp16_error(rng):
    """Run a float16 contrib operator with a constant weight."""
    x, skip = (rng.normal(size=(1, 2, 8)).astype(np.float16) for _ in range(2))
    gain = rng.uniform(0.5, 2, 8).astype(np.float16)
    total = x.astype(np.float64) + skip
    y = (total / np.sqrt((total * total).mean(-1, keepdims=True) + 1e-5) * gain).astype(np.float16)
    operator = "SkipSimplifiedLayerNormalization"
    nodes = [node(operator, ["x", "s", "g"], ["y"], domain="com.microsoft", epsilon=1e-5)]
    return Case(nodes, {"x": x, "s": skip}, {"y": y}, {"g": gain})


# These cases have faults in OpenCV. The first two are known for OpenVINO too.


@case
def concat_fusion(rng):
    """Concatenate the results of two elementwise branches."""
    x, a, b, s = normal(rng, 1, 4, 840), normal(rng, 1, 4, 840), normal(rng, 1, 4, 840), normal(rng, 1, 840)
    nodes = [
        node("Add", ["x", "a"], ["p"]),
        node("Add", ["x", "b"], ["q"]),
        node("Mul", ["q", "s"], ["m"]),
        node("Sigmoid", ["p"], ["g"]),
        node("Concat", ["m", "g"], ["y"], axis=1),
    ]
    y = np.concatenate([(x + b) * s, 1 / (1 + np.exp(-(x + a)))], 1)
    return Case(nodes, {"x": x}, {"y": y}, {"a": a, "b": b, "s": s}, opset=11)


@case
def reshape_max(rng):
    """Find the mutual best matches in a table of scores, with a reshape to five axes and back."""
    x, positions = rng.random((1, 64, 64)).astype(np.float32), np.arange(64, dtype=np.float32)
    best = (x > 0.5) * (x == x.max(2, keepdims=True)) * (x == x.max(1, keepdims=True))
    a = best.astype(np.float32).max(2)
    nodes = [
        node("Greater", ["x", "half"], ["g"]),
        node("Cast", ["g"], ["gf"], to=TensorProto.FLOAT),
        node("Reshape", ["gf", "s5"], ["r5"]),
        node("Reshape", ["r5", "s3"], ["r3"]),
        node("ReduceMax", ["x"], ["m2"], axes=[2]),
        node("ReduceMax", ["x"], ["m1"], axes=[1]),
        node("Equal", ["x", "m2"], ["e2"]),
        node("Equal", ["x", "m1"], ["e1"]),
        node("Cast", ["e2"], ["f2"], to=TensorProto.FLOAT),
        node("Cast", ["e1"], ["f1"], to=TensorProto.FLOAT),
        node("Mul", ["r3", "f2"], ["t"]),
        node("Mul", ["t", "f1"], ["u"]),
        node("ReduceMax", ["u"], ["a"], axes=[2], keepdims=0),
        node("Gather", ["a", "zero"], ["row"], axis=0),
        node("Mul", ["row", "idx"], ["b"]),
    ]
    constants = {"half": np.float32(0.5), "s5": int64(1, 8, 8, 8, 8), "s3": int64(1, 64, 64)}
    constants |= {"zero": np.int64(0), "idx": positions}
    return Case(nodes, {"x": x}, {"a": a, "b": a[0] * positions}, constants)


@case
def conv_add_broadcast(rng):
    """Add a broadcast tensor to the result of a convolution."""
    x, w = normal(rng, 1, 16, 24, 24), normal(rng, 16, 16, 1, 1)
    nodes = [
        node("GlobalAveragePool", ["x"], ["t"]),
        node("Conv", ["x", "w"], ["c"], kernel_shape=[1, 1]),
        node("Add", ["c", "t"], ["y"]),
    ]
    return Case(nodes, {"x": x}, {"y": convolve(x, w) + x.mean((2, 3), keepdims=True)}, {"w": w}, opset=11)


@case
def conv_add_shared_branch(rng):
    """Add two convolutions, one of which has a second reader."""
    x, w0, w1 = normal(rng, 1, 4, 8, 8), normal(rng, 4, 4, 1, 1), normal(rng, 4, 4, 3, 3)
    nodes = [
        node("Conv", ["x", "w0"], ["t"], kernel_shape=[1, 1]),
        node("Conv", ["x", "w1"], ["c"], kernel_shape=[3, 3], pads=[1] * 4),
        node("Add", ["c", "t"], ["s"]),
        node("Mul", ["s", "t"], ["y"]),
    ]
    shared = convolve(x, w0)
    y = (convolve(x, w1, pad=1) + shared) * shared
    return Case(nodes, {"x": x}, {"y": y}, {"w0": w0, "w1": w1}, opset=11)


@case
def input_3d_as_channels(rng):
    """Pass a 3-D input, which OpenCV may take for an image with channels."""
    x = normal(rng, 2, 3, 5)
    return Case([node("Relu", ["x"], ["y"])], {"x": x}, {"y": np.maximum(x, 0)}, opset=11)


@case
def reducemean_threads(rng):
    """Average over the channels."""
    x = normal(rng, 1, 6, 24, 24) + 2
    nodes = [node("ReduceMean", ["x"], ["y"], axes=[1])]
    return Case(nodes, {"x": x}, {"y": x.mean(1, keepdims=True)}, opset=11)


# These cases have faults in OpenVINO.


@case
def gatherelements_negative_index(rng):
    """Gather elements by negative indices."""
    x, indices = normal(rng, 3, 5), int64([-1, 0], [2, -5], [-2, -2])
    nodes = [node("GatherElements", ["x", "i"], ["y"], axis=1)]
    return Case(nodes, {"x": x}, {"y": np.take_along_axis(x, indices, 1)}, {"i": indices}, opset=11)


@case
def logsumexp_overflow(rng):
    """Take the LogSumExp of values whose exponentials overflow float32."""
    x = normal(rng, 3, 6) * 5 + np.float32([[0], [120], [300]])
    nodes = [node("ReduceLogSumExp", ["x"], ["y"], axes=[1], keepdims=0)]
    return Case(nodes, {"x": x}, {"y": np.log(np.exp(x.astype(np.float64)).sum(1))})


@case
def min_max_crossed_clamp(rng):
    """Clamp with a lower bound that is above the upper one."""
    x = normal(rng, 2, 8) * 3
    nodes = [node("Max", ["x", "lo"], ["t"]), node("Min", ["t", "hi"], ["y"])]
    constants = {"lo": np.float32(2), "hi": np.float32(-1)}
    return Case(nodes, {"x": x}, {"y": np.minimum(np.maximum(x, 2), -1)}, constants)


@case
def reduce_transpose_dropped(rng):
    """Transpose after a reduction that drops its axis."""
    x = normal(rng, 1, 1, 3, 4)
    nodes = [
        node("ReduceMax", ["x"], ["r"], axes=[2], keepdims=0),
        node("Transpose", ["r"], ["y"], perm=[0, 2, 1]),
    ]
    return Case(nodes, {"x": x}, {"y": x.max(2).transpose(0, 2, 1)})


@case
def reducesum_add_fusion(rng):
    """Multiply, sum over the last axis, and add a bias."""
    x, w, b = normal(rng, 1, 96, 4), normal(rng, 96, 4), normal(rng, 96)
    nodes = [
        node("Mul", ["x", "w"], ["m"]),
        node("ReduceSum", ["m", "ax"], ["s"], keepdims=0),
        node("Add", ["s", "b"], ["y"]),
    ]
    y = (x.astype(np.float64) * w).sum(-1) + b
    return Case(nodes, {"x": x}, {"y": y}, {"w": w, "b": b, "ax": int64(-1)})


@case
def resize_empty_roi(rng):
    """Resize with an empty region of interest, which is an input of the graph."""
    x = normal(rng, 2, 3, 2, 2)
    modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    inputs = {"x": x, "roi": normal(rng, 0), "s": np.float32([1, 1, 2, 2])}
    return Case(
        [node("Resize", ["x", "roi", "s"], ["y"], **modes)], inputs, {"y": x.repeat(2, 2).repeat(2, 3)}
    )


@case
def scatternd_negative_index_crash(rng):
    """Scatter rows to negative indices."""
    x, updates = normal(rng, 4, 5), normal(rng, 2, 5)
    y = x.copy()
    y[[-1, -3]] = updates
    nodes = [node("ScatterND", ["x", "i", "u"], ["y"])]
    return Case(nodes, {"x": x, "u": updates}, {"y": y}, {"i": int64([-1], [-3])}, opset=11)


@case
def random_normal_skewed(rng):
    """Add Gaussian noise to the input. The expected values are one draw, which no runtime can repeat."""
    x = normal(rng, 64, 256)
    nodes = [node("RandomNormalLike", ["x"], ["z"]), node("Add", ["x", "z"], ["y"])]
    return Case(nodes, {"x": x}, {"y": x + normal(rng, 64, 256)}, opset=17)


def write(made, folder):
    """Save a case. Expected values that were computed in float64 are stored as float32."""
    expected = {k: v.astype(np.float32) if v.dtype == np.float64 else v for k, v in made.expected.items()}
    graph = helper.make_graph(
        made.nodes,
        folder.name,
        [declare(name, value) for name, value in made.inputs.items()],
        [declare(name, value) for name, value in expected.items()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in made.constants.items()],
    )
    opsets = [helper.make_opsetid("", made.opset)]
    opsets += [helper.make_opsetid(each.domain, 1) for each in made.nodes if each.domain]
    # The oldest IR version that fits the opset lets old releases read the model.
    model = helper.make_model(graph, opset_imports=opsets, ir_version=7 if made.opset <= 14 else 8)
    onnx.checker.check_model(model)
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **made.inputs)
    np.savez(folder / "expected.npz", **expected)


def write_all(root):
    for name, build in BUILDERS.items():
        write(build(np.random.default_rng(SEED)), root / name)


if __name__ == "__main__":
    write_all(Path(__file__).parent)
