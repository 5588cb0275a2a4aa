"""What a plugin imports to describe a framework and its model formats. See docs/adding-a-framework.md."""

from harness.domain.case import Model, TensorSpec
from harness.domain.model_formats import ONNX, TORCH_MODULE, TORCH_PROGRAM, ModelFormat
from harness.domain.plan import Settings
from harness.errors import BadInput
from harness.frameworks import values
from harness.frameworks.base import Device, Framework
from harness.frameworks.settings import Passes
from harness.frameworks.smoke_models import ONNX_SMOKE_MODEL, SmokeModel

__all__ = [
    "ONNX",
    "ONNX_SMOKE_MODEL",
    "TORCH_MODULE",
    "TORCH_PROGRAM",
    "BadInput",
    "Device",
    "Framework",
    "Model",
    "ModelFormat",
    "Passes",
    "Settings",
    "SmokeModel",
    "TensorSpec",
    "values",
]
