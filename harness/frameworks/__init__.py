"""What the host knows of each framework. A new one is a description here and an adapter in the worker."""

from __future__ import annotations

from collections.abc import Iterator

from harness.domain.model_formats import ModelFormat
from harness.errors import BadInput, suggest
from harness.frameworks.base import Framework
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


def default_frameworks(model_format: ModelFormat) -> list[Framework]:
    """Return the frameworks that a bare model runs on. One that must convert it comes last."""
    found = [each for each in FRAMEWORKS.values() if model_format in each.is_default_for]
    return sorted(found, key=lambda each: model_format.is_pytorch and each.converter is not None)


def readers_of(model_format: ModelFormat) -> Iterator[Framework]:
    """Yield the frameworks that read a format, the built-in ones first."""
    return (each for each in FRAMEWORKS.values() if model_format in each.formats)
