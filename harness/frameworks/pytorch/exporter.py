"""The adapter that exports a PyTorch module to ONNX, so that `diagnose` can reduce it."""

from __future__ import annotations

import inspect
import os

from infermatrix.adapter import Tensors
from infermatrix.torch_adapter import in_call_order

from .adapter import Torch, torch

EXPORTED = "exported.onnx"
"""The host looks for this file in the job's folder, as `protocol.EXPORTED`."""


class Export(Torch):
    """Runs the module eagerly, and also writes it to the job's folder as ONNX."""

    def load(self) -> None:
        self.target = os.path.abspath(EXPORTED)
        super().load()

    def infer(self, inputs: Tensors) -> Tensors:
        outputs = super().infer({name: tensor.copy() for name, tensor in inputs.items()})
        # The tracer's graph is the nearest to the one that OpenVINO's own converter sees.
        options = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
        example = tuple(map(torch.from_numpy, in_call_order(self.net, inputs)))
        names = {
            "input_names": in_call_order(self.net, {name: name for name in inputs}),
            "output_names": list(outputs),
        }
        torch.onnx.export(self.net, example, self.target, opset_version=17, **names, **options)
        return outputs


ADAPTER = Export
