"""Describes Paddle Inference to the host."""

from __future__ import annotations

from harness.domain.model_formats import PADDLE_PDMODEL, PADDLE_PIR
from harness.domain.plan import Settings
from harness.frameworks import values
from harness.frameworks.base import Device, Framework
from harness.frameworks.settings import NO_TF32, Passes
from harness.frameworks.smoke_models import PADDLE_SMOKE_MODEL

# A CUDA build starts the driver on import, and the driver does not survive a fork.
CUDA = Device("cuda", "nvidia", "paddlepaddle-gpu", fork_safe=False)


def _workarounds(device: Device) -> list[Settings]:
    if device.hardware == "nvidia":
        return [NO_TF32, {"env": {"FLAGS_cudnn_deterministic": "1"}}, {"ir_optim": False}]
    return [{"threads": 1}, {"mkldnn": False}, {"ir_optim": False}]


PADDLE = Framework(
    name="paddle",
    adapter=f"{__name__}.adapter",
    module="paddle",
    packages=("paddlepaddle", "paddlepaddle-gpu"),
    oldest="2.4",
    numpy2_since="2.6.2",
    formats=(PADDLE_PDMODEL, PADDLE_PIR),
    is_default_for=(PADDLE_PDMODEL, PADDLE_PIR),
    reference_label="without optimisation",
    smoke_model=PADDLE_SMOKE_MODEL,
    devices={"cpu": Device("cpu"), "cuda": CUDA, "gpu": CUDA},
    options={"ir_optim": values.switch, "mkldnn": values.switch, "delete_passes": values.names},
    reference_settings={"ir_optim": False, "mkldnn": False, "threads": 1},
    # "Unimplemented" is not matched, because Paddle raises that for its internal faults too.
    lacks={"operator": r"[Oo]perator \(?\S+ (is not|has not been) registered"},
    companions=lambda release, device: ("setuptools<81",),
    system_libraries={"libgomp.so.1": "libgomp1"},
    workarounds=_workarounds,
    passes=Passes("delete_passes", r"Running P?IR pass \[(\w+)\]", all_off="ir_optim"),
    full_precision=lambda device: NO_TF32 if device.hardware == "nvidia" else {},
)
