"""The smoke model as a PyTorch module."""

import importlib
from typing import Any

import numpy as np

torch: Any = importlib.import_module("torch")


class Smoke(torch.nn.Module):  # type: ignore[misc]
    """Applies a convolution and sums two activations of it."""

    def __init__(self) -> None:
        super().__init__()
        self.kernel = torch.nn.Parameter(torch.from_numpy(np.load("kernel.npy")))

    def forward(self, x: Any) -> Any:
        convolved = torch.nn.functional.conv2d(x, self.kernel)
        return torch.relu(convolved) + torch.tanh(convolved)
