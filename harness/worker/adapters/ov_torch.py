"""A PyTorch module, through OpenVINO's own `convert_model`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..torch_modules import own_precision, torch, weights_digest
from .base import NotToBlame, Tensors, Unsupported
from .ov import OpenVino, ov
from .pytorch import module_of


class OpenVinoFromTorch(OpenVino):
    def read_model(self) -> Any:
        if not hasattr(ov, "convert_model"):
            raise Unsupported("format", "this release has no convert_model, which came in 2023.1")
        example = tuple(torch.from_numpy(np.load(path)) for path in self.job["inputs"].values())
        try:
            net = module_of(self.job)
            self.weights, self.own_precision = weights_digest(net), own_precision(net)
            with torch.no_grad():
                net(*(tensor.clone() for tensor in example))
        except NotToBlame:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise NotToBlame(f"the module fails in eager PyTorch {torch.__version__} too: {cause}") from error
        self.output_names = net.names
        self.enter_stage("convert")
        with torch.no_grad():
            return ov.convert_model(net, example_input=example)

    def output_positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.output_names[: len(self.compiled.outputs)])}

    def infer(self, inputs: Tensors) -> Tensors:
        self.request.infer(dict(enumerate(inputs.values())))
        return self.outputs()

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        seen = super().observe(inputs)
        precision = self.own_precision if seen["precision"] == "f32" else seen["precision"]
        return dict(seen, precision=precision, weights=self.weights)


ADAPTER = OpenVinoFromTorch
