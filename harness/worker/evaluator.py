"""The adapter for ONNX's reference evaluator, which runs in the host's own interpreter."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from .adapter import Adapter, Tensors

onnx: Any = importlib.import_module("onnx")
reference: Any = importlib.import_module("onnx.reference")


class Evaluator(Adapter):
    """Evaluates a model with numpy. It votes on the reference, and is never a cell."""

    module = onnx

    def load(self) -> None:
        model = onnx.load(self.model_path)
        self.declared = {output.name: output.type.tensor_type.elem_type for output in model.graph.output}
        self.evaluator = reference.ReferenceEvaluator(model)

    def infer(self, inputs: Tensors) -> Tensors:
        with np.errstate(all="ignore"):
            values = self.evaluator.run(self.output_names, inputs)
        return {name: self._as_declared(name, value) for name, value in zip(self.output_names, values)}

    def _as_declared(self, name: str, value: Any) -> Any:
        """Cast an output to the type that the model declares, since numpy widens types as it computes."""
        if not self.declared[name] or np.asarray(value).dtype.kind not in "biuf":
            return value
        return np.asarray(value).astype(onnx.helper.tensor_dtype_to_np_dtype(self.declared[name]))

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        return {"placement": "full"}


ADAPTER = Evaluator
