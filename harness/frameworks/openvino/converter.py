"""The adapter that runs a PyTorch module through OpenVINO's `convert_model`. It runs in the worker."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from infermatrix.adapter import SetupError, Tensors, Unsupported
from infermatrix.torch_adapter import in_call_order, load_module, own_precision, weights_digest

from .adapter import OpenVino, ov

torch: Any = importlib.import_module("torch")


class OpenVinoFromTorch(OpenVino):
    """Checks that the module works in eager PyTorch, then converts and compiles it."""

    def read_model(self) -> Any:
        if not hasattr(ov, "convert_model"):
            raise Unsupported("format", "this release has no convert_model, which came in 2023.1")
        try:
            net = self.net = load_module(self.job)
            example = tuple(
                torch.from_numpy(np.load(path)) for path in in_call_order(net, self.job["inputs"])
            )
            self.weights, self.own_precision = weights_digest(net), own_precision(net)
            with torch.no_grad():
                net(*(tensor.clone() for tensor in example))
        except SetupError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise SetupError(f"the module fails in eager PyTorch {torch.__version__} too: {cause}") from error
        self.output_names = net.names
        self.enter_stage("convert")
        with torch.no_grad():
            if net.program is not None:
                return _convert_program(net.program)
            return ov.convert_model(net, example_input=example)

    def output_positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.output_names[: len(self.compiled.outputs)])}

    def infer(self, inputs: Tensors) -> Tensors:
        self.request.infer(dict(enumerate(in_call_order(self.net, inputs))))
        return self.outputs()

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        seen = super().observe(inputs)
        precision = self.own_precision if seen["precision"] == "f32" else seen["precision"]
        return dict(seen, precision=precision, weights=self.weights)


def _convert_program(program: Any) -> Any:
    """Convert an exported program. Raise SetupError if even a trivial one can't be converted."""
    try:
        return ov.convert_model(program)
    except Exception:
        try:
            ov.convert_model(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)))
        except Exception as error:
            cause = f"this release converts no exported program from PyTorch {torch.__version__}"
            raise SetupError(f"{cause}; give a `module`, or another PyTorch in `requirements`") from error
        raise


ADAPTER = OpenVinoFromTorch
