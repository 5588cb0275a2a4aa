"""Rewrite an ONNX model so that each run adds the errors that a healthy runtime's rounding would add.

The rewritten model takes two more inputs. `DRAW` is a whole number that picks one set of errors, and 0 picks
none. `STEPS` is the most that a value is moved before it is quantised, in quantisation steps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper

from harness.cases.formats.onnx_lineage import all_nodes, is_quantiser, quantises_blocks, reads_of, subgraphs
from harness.cases.formats.onnx_saving import save_model

DRAW, STEPS = "infermatrix.draw", "infermatrix.steps"
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
# The largest relative error of rounding to each of these types.
ROUNDOFF: dict[int, float] = {TensorProto.FLOAT16: 2.0**-11, TensorProto.BFLOAT16: 2.0**-8}
# A sine with this share of the largest rounding error as its amplitude has the same mean square.
AMPLITUDE = 0.6
# A runtime fuses operators, so it rounds only about every second result.
FUSED_AMPLITUDE = AMPLITUDE / math.sqrt(2)
# These operators only move or pick values, or give exact ones, so they add no error of their own.
EXACT = frozenset(
    """Abs Ceil Clip Compress Concat Constant ConstantOfShape DepthToSpace Dropout Expand EyeLike Flatten
    Floor GatherElements GatherND GlobalMaxPool Identity If Loop Max MaxPool Min Neg OneHot Pad Range
    ReduceMax ReduceMin Relu Reshape Round Scan Sign Slice SpaceToDepth Split Squeeze Tile TopK
    Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
# These operators take sizes or thresholds after their first input. A small change to one changes a shape.
TAKES_PARAMETERS = frozenset(["NonMaxSuppression", "Pow", "Resize", "Upsample"])
WEIGHTED = ("Conv", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN", "Attention")
REFUSALS = (onnx.checker.ValidationError, RuntimeError, ValueError)
"""What onnx raises for a model that it can't load, inline or save."""
LEVELS = 127
LEAST_WEIGHTS = 64
# For each integer type, the lowest bit of every value in one byte.
LOWEST_BITS: dict[int, tuple[int, ...]] = {
    TensorProto.INT8: (1,),
    TensorProto.UINT8: (1,),
    TensorProto.INT4: (1, 16),
    TensorProto.UINT4: (1, 16),
}


def write_dithered(source: Path, target: Path, roundoff: float, requantise: int | None = None) -> None:
    """Write the rewritten model to `target`.

    `roundoff` is the largest relative error of the device's own arithmetic, or 0 if that is f32. With
    `requantise` as a seed, quantised weights are also moved by as much as their quantisation moved them.
    """
    model = onnx.load(source, format="protobuf")
    if model.functions:
        model = inliner.inline_local_functions(model)
    if all(each.domain not in ("", "ai.onnx") for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 13))
    if requantise is not None:
        _move_quantised_weights(model.graph, np.random.default_rng(requantise))
    defaults = {tensor.name for tensor in model.graph.initializer}
    inputs = [value.name for value in model.graph.input if value.name not in defaults]
    _Rewriter(_element_types(model), roundoff).rewrite(model.graph, inputs)
    model.graph.input.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, []) for n in (DRAW, STEPS))
    save_model(model, target)


def _graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [graph, *(each for node in all_nodes(graph.node) for each in subgraphs(node))]


def _move_quantised_weights(graph: onnx.GraphProto, random: np.random.Generator) -> None:
    """Move one weight in twelve by one step, which has the mean square of rounding them all."""
    nodes = list(all_nodes(graph.node))
    packed = {node.input[1] for node in nodes if node.op_type == "MatMulNBits"}
    zero_points = {name for node in nodes if node.op_type == "MatMulNBits" for name in node.input[2:]}
    zero_points |= {name for node in nodes if node.op_type == "DequantizeLinear" for name in node.input[2:]}
    for tensor in (tensor for each in _graphs(graph) for tensor in each.initializer):
        bits = LOWEST_BITS.get(TensorProto.UINT4 if tensor.name in packed else tensor.data_type)
        if bits and len(tensor.dims) > 1 and tensor.name not in zero_points:
            raw = tensor.raw_data or np.array(tensor.int32_data).astype(np.uint8).tobytes()
            values = np.frombuffer(raw, np.uint8).copy()
            for bit in bits if values.size >= LEAST_WEIGHTS else ():
                values[random.integers(0, 12, values.size, np.uint8) == 0] ^= bit
            tensor.ClearField("int32_data")
            tensor.raw_data = values.tobytes()


def _element_types(model: onnx.ModelProto) -> dict[str, int]:
    """Return the element type of each tensor for which ONNX can infer one."""
    graph, large = model.graph, [each for each in model.graph.initializer if math.prod(each.dims) > 1024]
    # Inference copies the model, so large weights are declared as inputs instead.
    left_out = {each.name for each in large}
    inputs = [value for value in graph.input if value.name not in left_out]
    inputs += [helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in large]
    small = [each for each in graph.initializer if each.name not in left_out]
    light = helper.make_model(
        helper.make_graph(graph.node, "light", inputs, graph.output, small, value_info=graph.value_info),
        opset_imports=model.opset_import,
    )
    with suppress(onnx.shape_inference.InferenceError):
        light = onnx.shape_inference.infer_shapes(light)
    types: dict[str, int] = {}
    for each in _graphs(light.graph):
        values = (*each.input, *each.output, *each.value_info)
        types |= {value.name: value.type.tensor_type.elem_type for value in values}
        types |= {tensor.name: tensor.data_type for tensor in each.initializer}
    return {name: kind for name, kind in types.items() if kind}


class _Rewriter:
    """Adds the nodes that make the errors. Tensors that only describe shapes or masks are left exact."""

    def __init__(self, types: dict[str, int], roundoff: float) -> None:
        self._types, self._roundoff = types, roundoff
        self._data: set[str] = set()
        self._nodes: list[onnx.NodeProto] = []
        self._count = 0

    def rewrite(self, graph: onnx.GraphProto, inputs: Sequence[str] = ()) -> None:
        """Rewrite a graph and its subgraphs in place. `inputs` are those that the caller feeds."""
        outer, self._nodes = self._nodes, []
        fed = {name for name in inputs if self._types.get(name) in FLOATS}
        self._data |= fed | {each.name for each in graph.initializer if _holds_weights(each)}
        computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
        for node in graph.node:
            self._note_types(node)
            is_data = node.op_type not in ("Shape", "Size") and not self._data.isdisjoint(reads_of(node))
            for inner in subgraphs(node):
                self.rewrite(inner, [value.name for value in inner.input] if is_data else ())
            if is_data or any(each.HasField("t") and _holds_weights(each.t) for each in node.attribute):
                self._data.update(node.output)
            if is_data and node.input:
                self._round_operands(node, fed, computed)
                self._tip_quantiser(node)
            self._append(node, is_data and node.op_type not in EXACT)
        nodes, self._nodes = self._nodes, outer
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _note_types(self, node: onnx.NodeProto) -> None:
        """Work out the type of a node's first output where inference stopped at a contrib operator."""
        if not node.output or node.output[0] in self._types:
            return
        known = [self._types.get(name, 0) for name in node.input if name]
        if node.domain in ("", "ai.onnx"):
            with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, KeyError):
                schema = onnx.defs.get_schema(node.op_type)
                wanted = schema.outputs[0].type_str
                same = (
                    n for n, each in zip(node.input, schema.inputs, strict=False) if each.type_str == wanted
                )
                kind = next(filter(None, map(self._types.get, same)), 0)
                kind = next((a.i for a in node.attribute if (node.op_type, a.name) == ("Cast", "to")), kind)
                self._types.update(
                    dict.fromkeys(node.output if node.op_type == "Split" else node.output[:1], kind)
                )
        elif node.domain == "com.microsoft" and not node.op_type.startswith(("Quantize", "QLinear", "QGemm")):
            self._types[node.output[0]] = next((kind for kind in known if kind in FLOATS), 0)

    def _round_operands(self, node: onnx.NodeProto, fed: set[str], computed: set[str]) -> None:
        """Round the graph's inputs and the weights, as a device does when it converts them from f32."""
        has_weights = any(part in node.op_type for part in WEIGHTED) and not is_quantiser(node)
        for position, name in enumerate(node.input[: 1 if node.op_type in TAKES_PARAMETERS else None]):
            is_weight = has_weights and name not in computed
            is_fed = name in fed and node.op_type not in ("Reshape", "Identity", "Range")
            if (is_weight or is_fed) and (size := self._roundoff_of(name)):
                node.input[position] = self._scaled(name, self._constant(AMPLITUDE * size))

    def _tip_quantiser(self, node: onnx.NodeProto) -> None:
        """Move what a node quantises by up to `STEPS` steps, so that values near a boundary tip over it."""
        is_blockwise = quantises_blocks(node)
        if not is_blockwise and not is_quantiser(node):
            return
        source = node.input[0]
        if self._types.get(source, TensorProto.FLOAT) not in FLOATS or node.op_type.startswith("QLinear"):
            # The operands are integers already, so only their scale can be moved.
            if scales := [n for n, name in enumerate(node.input) if self._types.get(name) in FLOATS]:
                size = self._add("Mul", STEPS, self._constant(8 / LEVELS))
                node.input[scales[0]] = self._scaled(node.input[scales[0]], size)
            return
        wide = self._add("Cast", source, to=TensorProto.FLOAT)
        if is_blockwise:
            moved = self._quantised_blocks(node, wide)
        else:
            if node.op_type == "QuantizeLinear":
                step = self._add(
                    "ReduceMin", self._add("Cast", node.input[1], to=TensorProto.FLOAT), keepdims=0
                )
            else:
                extent = self._add(
                    "Sub", *(self._add(op, wide, keepdims=0) for op in ("ReduceMax", "ReduceMin"))
                )
                step = self._add("Mul", extent, self._constant(0.5 / LEVELS))
            moved = self._add("Add", wide, self._add("Mul", self._wave(wide), self._add("Mul", step, STEPS)))
        node.input[0] = self._add("Cast", moved, to=self._types.get(source) or TensorProto.FLOAT)

    def _quantised_blocks(self, node: onnx.NodeProto, wide: str) -> str:
        """Add the whole error of quantising each block to int8, which a runtime may or may not do."""
        sizes = {each.name: each.i for each in node.attribute}
        next(each for each in node.attribute if each.name == "accuracy_level").i = 0
        length = sizes["K"] if sizes["K"] % sizes["block_size"] else sizes["block_size"]
        blocks = self._add("Reshape", wide, self._constant([-1, 1, length], np.int64))
        largest = self._add("GlobalMaxPool", self._add("Abs", blocks))
        size = self._add("Mul", largest, self._constant(1 / LEVELS / math.sqrt(6)))
        moved = self._add("Add", blocks, self._add("Mul", self._wave(blocks), size))
        return self._add("Reshape", moved, self._add("Shape", wide))

    def _append(self, node: onnx.NodeProto, may_round: bool) -> None:
        """Add one of the graph's own nodes, followed by the rounding of its result."""
        name = node.output[0] if node.output else ""
        size = self._roundoff_of(name) if may_round else 0.0
        if size:
            node.output[0] = self._new_name()
            self._types[node.output[0]] = self._types[name]
        self._nodes.append(node)
        if size:
            self._scaled(node.output[0], self._constant(FUSED_AMPLITUDE * size))
            self._nodes[-1].output[0] = name

    def _roundoff_of(self, name: str) -> float:
        kind = self._types.get(name, 0)
        return max(self._roundoff, ROUNDOFF.get(kind, 0.0)) if kind in FLOATS else 0.0

    def _scaled(self, name: str, size: str) -> str:
        """Return the tensor with each element changed by up to the share `size` of itself."""
        wide = self._add("Cast", name, to=TensorProto.FLOAT)
        factor = self._add("Add", self._add("Mul", self._wave(wide), size), self._constant(1))
        return self._add("Cast", self._add("Mul", wide, factor), to=self._types[name])

    def _wave(self, like: str) -> str:
        """Return random values from -1 to 1. Sines of whole multiples of one angle are uncorrelated."""
        seed = float(self._count * 7919 % 1_000_003)
        angle = self._add("RandomUniformLike", like, low=-math.pi, high=math.pi, seed=seed)
        return self._add("Sin", self._add("Mul", angle, DRAW))

    def _constant(self, value: object, dtype: Any = np.float32) -> str:
        return self._add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(operator, inputs, [name := self._new_name()], **attributes))
        return name

    def _new_name(self) -> str:
        self._count += 1
        return f"infermatrix.{self._count}"


def _holds_weights(tensor: onnx.TensorProto) -> bool:
    """Return whether a constant is a table of learned values, such as the embeddings that tokens look up."""
    is_numeric = tensor.data_type in FLOATS or tensor.data_type in LOWEST_BITS
    return is_numeric and len(tensor.dims) > 1 and math.prod(tensor.dims) >= LEAST_WEIGHTS
