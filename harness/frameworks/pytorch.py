from __future__ import annotations

from harness.domain.plan import Settings
from harness.frameworks import values
from harness.frameworks.description import Device, Framework

CUDA = Device("cuda", "nvidia")


def _remedies(device: Device) -> list[Settings]:
    return (
        [{"tf32": False}, {"cudnn": False}]
        if device.hardware == "nvidia"
        else [{"threads": 1}, {"mkldnn": False}]
    )


TORCH = Framework(
    name="torch",
    adapter="pytorch",
    module="torch",
    packages=("torch",),
    oldest="2.0",
    numpy2_since="2.3",
    formats=("module", "program"),
    devices={"cpu": Device("cpu"), "cuda": CUDA, "gpu": CUDA},
    options=dict.fromkeys(("tf32", "mkldnn", "cudnn"), values.switch),
    plainest={"mkldnn": False, "threads": 1},
    lacks={
        "format": r"has no attribute 'export'|torch\.export' has no attribute|schema version"
        r"|Serialized version|There is no item named .* in the archive",
        "operator": r"not implemented for '\w+'|Could not run '\w+::\w+'",
    },
    remedies=_remedies,
    full_precision=lambda device: {"tf32": False} if device.hardware == "nvidia" else {},
)
