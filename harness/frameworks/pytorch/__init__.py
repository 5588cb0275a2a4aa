"""Describes eager PyTorch to the host."""

from __future__ import annotations

from harness.domain.model_formats import TORCH_MODULE, TORCH_PROGRAM
from harness.domain.plan import Settings
from harness.frameworks import values
from harness.frameworks.base import Device, Framework
from harness.frameworks.smoke_models import TORCH_SMOKE_MODEL

EXPORTER = f"{__name__}.exporter"
"""The adapter that runs a module and also exports it to ONNX."""
CUDA = Device("cuda", "nvidia")


def _workarounds(device: Device) -> list[Settings]:
    return (
        [{"tf32": False}, {"cudnn": False}]
        if device.hardware == "nvidia"
        else [{"threads": 1}, {"mkldnn": False}]
    )


TORCH = Framework(
    name="torch",
    adapter=f"{__name__}.adapter",
    module="torch",
    packages=("torch",),
    oldest="2.0",
    numpy2_since="2.3",
    formats=(TORCH_MODULE, TORCH_PROGRAM),
    is_default_for=(TORCH_MODULE, TORCH_PROGRAM),
    smoke_model=TORCH_SMOKE_MODEL,
    devices={"cpu": Device("cpu"), "cuda": CUDA, "gpu": CUDA},
    options=dict.fromkeys(("tf32", "mkldnn", "cudnn"), values.switch),
    reference_settings={"mkldnn": False, "threads": 1},
    lacks={
        "format": r"has no attribute 'export'|torch\.export' has no attribute|schema version"
        r"|Serialized version|There is no item named .* in the archive",
        "operator": r"not implemented for '\w+'|Could not run '\w+::\w+'",
    },
    workarounds=_workarounds,
    full_precision=lambda device: {"tf32": False} if device.hardware == "nvidia" else {},
)
