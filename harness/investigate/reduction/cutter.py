"""Writing some of a graph's nodes as a case of their own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.cases.formats.onnx import read_onnx
from harness.cases.formats.onnx_lineage import all_nodes, trace
from harness.cases.formats.onnx_saving import save_model
from harness.cases.formats.onnx_types import CARRIED_TYPES
from harness.cases.input_sets import input_scale
from harness.domain.case import Case, Tensor, open_tensor
from harness.domain.sources import comparison_for
from harness.domain.status import coarsest
from harness.files import hash_values
from harness.investigate.reduction.graph import Graph

# Before this IR version, every initializer is listed among the inputs too.
FREE_INITIALIZERS = 4


class Cutter:
    """Cuts parts out of one ONNX graph."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.graph = Graph(onnx.load(case.model.path, format="protobuf"))
        graph = self.graph.model.graph
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self._inputs = {value.name: value for value in graph.input}
        self._declared = {value.name: value for value in (*graph.output, *graph.input)}
        self._inferred = _inferred(self.graph.model)
        self._lineages = trace(graph)
        self.has_dynamic_axes = any(
            spec.shape is None or not all(isinstance(axis, int) for axis in spec.shape)
            for spec in case.model.inputs
        )

    def can_carry(self, name: str) -> bool:
        """Return False for a tensor that can't be saved as `.npy`, such as a sequence or bfloat16."""
        if name not in self._inferred or self._inferred[name].type.WhichOneof("value") is None:
            return True
        kind = self._inferred[name].type
        return kind.HasField("tensor_type") and kind.tensor_type.elem_type in (0, *CARRIED_TYPES)

    def cut(
        self,
        kept: Sequence[int],
        values: Mapping[str, Path],
        outputs: Mapping[str, Path | None],
        folder: Path,
        is_static: bool,
    ) -> Case:
        """Write the `kept` nodes as a model in `folder`, and return it as a case.

        `values` has every computed tensor that the nodes read. `outputs` names what they must give,
        with the values that are known.
        """
        model = self._shell(kept)
        graph = model.graph
        fed = {}
        for name in self.graph.needs(kept):
            if self._supply(model, name, values, is_static):
                fed[name] = values[name]
        # The inputs keep the model's own order, for frameworks that go by position.
        order = {name: position for position, name in enumerate(self._inputs)}
        graph.input.sort(key=lambda value: order.get(value.name, len(order)))
        graph.output.extend(self._declare(name, path, is_static) for name, path in outputs.items())
        hidden = {name for node in graph.node for name in node.output} - outputs.keys()
        graph.value_info.extend(value for value in self.graph.model.graph.value_info if value.name in hidden)
        save_model(model, folder / "model.onnx")
        return self._as_case(folder / "model.onnx", fed)

    def _shell(self, kept: Sequence[int]) -> onnx.ModelProto:
        whole = self.graph.model
        model = onnx.ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import)
        model.producer_name, model.producer_version = whole.producer_name, whole.producer_version
        model.graph.name = "graph"
        model.graph.node.extend(self.graph.nodes[node] for node in sorted(kept))
        model.functions.extend(_functions_called(model.graph.node, whole.functions))
        return model

    def _supply(self, model: onnx.ModelProto, name: str, values: Mapping[str, Path], is_static: bool) -> bool:
        """Add a tensor that the nodes read, and return whether it is an input that must be fed.

        A constant stays a constant, because optimisers treat those differently.
        """
        graph = model.graph
        if name in self._sparse:
            graph.sparse_initializer.append(self._sparse[name])
            return False
        if name in self._weights:
            graph.initializer.add().CopyFrom(self._weights[name])
            graph.input.extend([self._inputs[name]] if name in self._inputs else [])
            return name in self._case.inputs
        is_constant = name in (self.graph.shape_constants if is_static else self.graph.constants)
        if is_constant:
            tensor = open_tensor(values[name])
            stored = tensor.astype(object) if tensor.dtype.kind == "U" else tensor
            graph.initializer.add().CopyFrom(numpy_helper.from_array(stored, name))
        if not is_constant or model.ir_version < FREE_INITIALIZERS:
            graph.input.append(self._declare(name, values[name], is_static or is_constant))
        return not is_constant

    def _declare(self, name: str, path: Path | None, is_static: bool) -> onnx.ValueInfoProto:
        if name in self._declared and (path is None or not is_static or not self.has_dynamic_axes):
            return self._declared[name]
        inferred = self._inferred.get(name, onnx.ValueInfoProto()).type.tensor_type
        if path is None:
            if inferred.elem_type:
                return helper.make_tensor_value_info(name, inferred.elem_type, None)
            return helper.make_empty_tensor_value_info(name)
        tensor = open_tensor(path)
        shape: list[int | str] = list(tensor.shape)
        if not is_static:
            axes = inferred.shape.dim if len(inferred.shape.dim) == tensor.ndim else [None] * tensor.ndim
            shape = [
                length if axis and axis.HasField("dim_value") else (axis and axis.dim_param) or f"{name}_{i}"
                for i, (axis, length) in enumerate(zip(axes, tensor.shape, strict=True))
            ]
        return helper.make_tensor_value_info(name, _element_type(tensor), shape)

    def _as_case(self, path: Path, fed: dict[str, Path]) -> Case:
        model = read_onnx(path)
        # A part of a quantised or half-precision graph rounds as the whole does.
        outputs = tuple(
            replace(spec, precision=coarsest(spec.precision, *self._lineages[spec.name].precisions))
            for spec in model.outputs
        )
        # A task's comparison is for the model's own outputs, and only while they are all there.
        names = {spec.name for spec in outputs}
        own = (
            comparison_for(name, self._case.spec.compare) for name in names.intersection(self.graph.outputs)
        )
        compare = {lead: each for lead, each in own if names.issuperset((lead, *each.partners))}
        spec = replace(self._case.spec, name=f"part of {self._case.spec.name}", files=(), compare=compare)
        scale = input_scale(fed)
        hashes = {"model": hash_values(path)}
        return Case(spec, replace(model, outputs=outputs), fed, None, {}, scale, hashes)


def _element_type(tensor: Tensor) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object) if tensor.dtype.kind == "U" else tensor.dtype)


def _inferred(model: onnx.ModelProto) -> dict[str, onnx.ValueInfoProto]:
    graph = model.graph
    # It refuses a model past 2 GB, and the types that it would give are only a help.
    with suppress(Exception):
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    copies = {value.name: onnx.ValueInfoProto() for value in (*graph.value_info, *graph.output)}
    for value in (*graph.value_info, *graph.output):
        copies[value.name].CopyFrom(value)
    return copies


def _functions_called(
    nodes: Iterable[onnx.NodeProto], functions: Sequence[onnx.FunctionProto]
) -> list[onnx.FunctionProto]:
    called: set[tuple[str, str]] = set()
    waiting = list(all_nodes(nodes))
    while waiting:
        node = waiting.pop()
        if (key := (node.domain, node.op_type)) not in called:
            called.add(key)
            waiting += [
                n for each in functions if (each.domain, each.name) == key for n in all_nodes(each.node)
            ]
    return [each for each in functions if (each.domain, each.name) in called]
