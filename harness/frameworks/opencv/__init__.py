"""Describes OpenCV's DNN module to the host."""

from __future__ import annotations

from harness.domain.model_formats import ONNX
from harness.domain.plan import Settings
from harness.frameworks import values
from harness.frameworks.base import Device, Framework
from harness.frameworks.settings import NO_TF32
from harness.frameworks.smoke_models import ONNX_SMOKE_MODEL


def _workarounds(device: Device) -> list[Settings]:
    return [
        {"winograd": False},
        {"fusion": False},
        {"env": {"OPENCV_DNN_DISABLE_MEMORY_OPTIMIZATIONS": "1"}},
        *([NO_TF32] if device.hardware == "nvidia" else []),
        {"threads": 1},
        {"engine": "classic"},
        {"engine": "new"},
        {"env": {"OPENCV_CPU_DISABLE": "AVX512-SKX,AVX2"}},
    ]


OPENCV = Framework(
    name="opencv",
    adapter=f"{__name__}.adapter",
    module="cv2",
    packages=(
        "opencv-python-headless",
        "opencv-python",
        "opencv-contrib-python-headless",
        "opencv-contrib-python",
    ),
    oldest="4.5.5",
    numpy2_since="4.10.0.84",
    formats=(ONNX,),
    # It reads so few real models that it runs only when it is asked for.
    is_default_for=(),
    smoke_model=ONNX_SMOKE_MODEL,
    devices={
        "cpu": Device("cpu"),
        "opencl": Device("opencl", "opencl"),
        "opencl_fp16": Device("opencl_fp16", "opencl"),
        "cuda": Device("cuda", "nvidia"),
        "cuda_fp16": Device("cuda_fp16", "nvidia"),
    },
    options={
        "fusion": values.switch,
        "winograd": values.switch,
        "engine": values.one_of("auto", "classic", "new", "opencv", "ort"),
    },
    # `fusion: false` is left out, because it empties the net in 5.x.
    reference_settings={"threads": 1},
    lacks={
        "operator": r"Can't create layer .* of type|[Uu]nsupported operations?|Unsupported data type"
        r"|data type = \w+ is not supported|\(-213:",
    },
    workarounds=_workarounds,
    full_precision=lambda device: NO_TF32 if device.hardware == "nvidia" else {},
)
