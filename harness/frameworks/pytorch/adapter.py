"""The adapter for eager PyTorch. It runs in the worker."""

from __future__ import annotations

import importlib
import os
from typing import Any

from infermatrix.adapter import Adapter, DeviceMissing, Tensors, read_back
from infermatrix.torch_adapter import as_numpy, in_call_order, load_module, own_precision, weights_digest

torch: Any = importlib.import_module("torch")


class Torch(Adapter):
    """Runs a module or an exported program without compiling it."""

    module = torch

    def load(self) -> None:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise DeviceMissing(f"PyTorch {torch.__version__} has no CUDA, or finds no card that it can use")
        if "threads" in self.settings:
            torch.set_num_threads(self.settings["threads"])
        for key in ("mkldnn", "cudnn"):
            if key in self.settings:
                getattr(torch.backends, key).enabled = self.settings[key]
        if "tf32" in self.settings:
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self.settings["tf32"]
        self.net = load_module(self.job)
        self.weights = weights_digest(self.net)
        self.net.to(self.device)

    def infer(self, inputs: Tensors) -> Tensors:
        with torch.no_grad():
            outputs = self.net(
                *(torch.from_numpy(each).to(self.device) for each in in_call_order(self.net, inputs))
            )
        self.came_from = [each.device.type for each in outputs]
        return dict(zip(self.net.names, map(as_numpy, outputs)))

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        on_card = self.device == "cuda"
        has_tf32 = torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32
        has_tf32 = on_card and has_tf32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
        actual = {
            "threads": torch.get_num_threads(),
            "mkldnn": None
            if on_card
            else torch.backends.mkldnn.enabled and torch.backends.mkldnn.is_available(),
            "cudnn": torch.backends.cudnn.enabled if on_card else None,
            "tf32": has_tf32 if on_card else None,
        }
        precision = own_precision(self.net)
        return {
            # A module may move its own tensors, and then only the copy back would show it.
            "placement": "full" if set(self.came_from) <= {self.device} else "unproved",
            "device_name": torch.cuda.get_device_name() if on_card else None,
            "precision": "tf32" if has_tf32 and precision == "f32" else precision,
            "threads": actual["threads"],
            "flags": [read_back(key, value, actual[key]) for key, value in self.settings.items()],
            "weights": self.weights,
        }


ADAPTER = Torch
