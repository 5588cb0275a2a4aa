"""What the host knows of each framework. A new one is a description here and an adapter in the worker."""

from __future__ import annotations

from harness.errors import BadInput, suggest
from harness.frameworks.description import Framework
from harness.frameworks.onnxruntime import ONNXRUNTIME
from harness.frameworks.opencv import OPENCV
from harness.frameworks.openvino import OPENVINO
from harness.frameworks.paddle import PADDLE
from harness.frameworks.pytorch import TORCH

FRAMEWORKS = {framework.name: framework for framework in (ONNXRUNTIME, OPENVINO, OPENCV, PADDLE, TORCH)}


def framework_named(typed: str) -> Framework:
    if typed.lower() not in FRAMEWORKS:
        raise BadInput(f"unknown framework '{typed}'", suggest(typed, FRAMEWORKS))
    return FRAMEWORKS[typed.lower()]
