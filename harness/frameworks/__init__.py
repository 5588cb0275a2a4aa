"""The frameworks that models run on.

Each framework is one folder, which holds its description (`__init__.py`), its adapter (`adapter.py`) and
its part of the reproducer's script (`repro.py.j2`). The host imports only the description.
docs/adding-a-framework.md explains how to add one, here or as a plugin.
"""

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
from harness.frameworks.registry import Registry

FRAMEWORKS = Registry([ONNXRUNTIME, OPENVINO, OPENCV, PADDLE, TORCH])


def framework_named(typed: str) -> Framework:
    """Return the framework with this name in any letter case, or raise BadInput with the choices."""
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


def known_formats() -> Iterator[ModelFormat]:
    """Yield the formats of every framework, the built-in ones first. A shared format is repeated."""
    return (model_format for each in FRAMEWORKS.values() for model_format in each.formats)
