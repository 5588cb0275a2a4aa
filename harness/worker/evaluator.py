"""The adapter for ONNX's reference evaluator, which runs in the host's own interpreter."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from .adapter import Adapter, Tensors
from .values import bfloat16_names, from_bfloat16, to_bfloat16, unpacked

onnx: Any = importlib.import_module("onnx")
reference: Any = importlib.import_module("onnx.reference")
op_run: Any = importlib.import_module("onnx.reference.op_run")


class ZipMap(op_run.OpRun):  # type: ignore[misc]
    """Pairs each row of scores with the classes. The evaluator lacks it, and most classifiers end in it."""

    op_domain = "ai.onnx.ml"

    def _run(self, scores: Any, classlabels_int64s: Any = None, classlabels_strings: Any = None) -> Any:
        keys = np.asarray(classlabels_strings or classlabels_int64s).tolist()
        if scores.shape[-1] != len(keys):
            raise ValueError(f"ZipMap has {len(keys)} classes, and its input has {scores.shape[-1]} columns")
        return ([dict(zip(keys, row)) for row in np.atleast_2d(scores).tolist()],)


class Evaluator(Adapter):
    """Evaluates a model with numpy. It votes on the reference, and is never a cell."""

    module = onnx
    value_types = ("bfloat16", "sequence", "map", "optional")

    def load(self) -> None:
        model = onnx.load(self.model_path)
        self.declared = {output.name: output.type for output in model.graph.output}
        self.evaluator = reference.ReferenceEvaluator(model, new_ops=[ZipMap])

    def infer(self, inputs: Tensors) -> Tensors:
        types = self.job["input_types"]
        halves = {name: _bfloat16_array(inputs[name]) for name in bfloat16_names(types) if name in inputs}
        with np.errstate(all="ignore"):
            values = self.evaluator.run(self.output_names, {**unpacked(inputs, types), **halves})
        return {
            name: _as_declared(each, self.declared[name]) for name, each in zip(self.output_names, values)
        }

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        return {"placement": "full"}


def _bfloat16_array(tensor: Any) -> Any:
    """Convert float32 to the array type that the installed onnx uses for bfloat16."""
    bits = to_bfloat16(tensor).astype("<u2").tobytes()
    message = onnx.TensorProto(data_type=onnx.TensorProto.BFLOAT16, dims=tensor.shape, raw_data=bits)
    return onnx.numpy_helper.to_array(message)


def _as_declared(value: Any, declared: Any) -> Any:
    """Cast an output to the type that the model declares, since numpy widens types as it computes."""
    if declared.HasField("optional_type"):
        inner = declared.optional_type.elem_type
        # The evaluator's Optional operator wraps its value in a list.
        is_single = isinstance(value, list) and len(value) == 1
        if is_single and not (inner.HasField("sequence_type") and isinstance(value[0], np.ndarray)):
            value = value[0]
        return None if value is None else _as_declared(value, inner)
    if declared.HasField("sequence_type"):
        return [_as_declared(each, declared.sequence_type.elem_type) for each in value]
    element_type = declared.tensor_type.elem_type
    if element_type == onnx.TensorProto.BFLOAT16:
        tensor = np.asarray(value)
        is_bits = tensor.dtype.itemsize == 2 and tensor.dtype != np.float16
        return from_bfloat16(tensor.view(np.uint16) if is_bits else to_bfloat16(tensor))
    if not element_type or np.asarray(value).dtype.kind not in "biuf":
        return value
    return np.asarray(value).astype(onnx.helper.tensor_dtype_to_np_dtype(element_type))


ADAPTER = Evaluator
