"""Describes OpenVINO to the host."""

from __future__ import annotations

from harness import versions
from harness.domain.model_formats import ONNX, OPENVINO_IR, TORCH_MODULE, TORCH_PROGRAM
from harness.domain.packages import Release
from harness.domain.plan import Settings
from harness.frameworks import values
from harness.frameworks.base import Device, Framework
from harness.frameworks.smoke_models import ONNX_SMOKE_MODEL

F32 = {"INFERENCE_PRECISION_HINT": "f32"}


def _pkg_resources(release: Release, device: Device) -> tuple[str, ...]:
    return ("setuptools<81",) if versions.matches("<2023", release.version) else ()


def _workarounds(device: Device) -> list[Settings]:
    on_cpu: list[Settings] = [
        # This internal property decides which chains of operators are compiled into one kernel.
        {"SNIPPETS_MODE": "DISABLE"},
        {"SNIPPETS_MODE": "IGNORE_CALLBACK"},
        {"CPU_DENORMALS_OPTIMIZATION": "NO"},
    ]
    on_gpu: list[Settings] = [
        {"GPU_DISABLE_WINOGRAD_CONVOLUTION": "YES"},
        {"GPU_ENABLE_SDPA_OPTIMIZATION": "NO"},
        {"GPU_ENABLE_LOOP_UNROLLING": "NO"},
        {"ACTIVATIONS_SCALE_FACTOR": "8"},
    ]
    general: list[Settings] = [
        {"model_format": "ir"},
        {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"},
        {"LP_TRANSFORMS_MODE": "NO"},
    ]
    precise: list[Settings] = [F32, {"EXECUTION_MODE_HINT": "ACCURACY"}]
    if device.hardware == "intel-gpu":
        return [*on_gpu, *general, *precise]
    if device.target == "cpu":
        return [*general, *on_cpu, *precise, {"threads": 1}, {"env": {"ONEDNN_MAX_CPU_ISA": "AVX2"}}]
    return [*general, *precise]


OPENVINO = Framework(
    name="openvino",
    adapter=f"{__name__}.adapter",
    module="openvino",
    packages=("openvino",),
    oldest="2022.2",
    numpy2_since="2024.4",
    formats=(OPENVINO_IR, TORCH_MODULE, TORCH_PROGRAM, ONNX),
    converter=f"{__name__}.converter",
    is_default_for=(ONNX, OPENVINO_IR, TORCH_MODULE, TORCH_PROGRAM),
    votes=True,
    reference_label="at f32",
    smoke_model=ONNX_SMOKE_MODEL,
    devices={
        "cpu": Device("cpu"),
        "gpu": Device("gpu", "intel-gpu"),
        "npu": Device("npu", "npu"),
        "auto": Device("auto"),
    },
    options={"model_format": values.one_of("onnx", "ir")},
    pass_through=values.booleans_as("YES", "NO"),
    reference_settings={**F32, "threads": 1},
    lacks={
        "format": r"Unsupported IR version|from unsupported opset",
        "operator": r"does not support the following ONNX operations|No conversion rule found"
        r"|Unsupported operation of type|Opset does not contain the operation type"
        r"|Unsupported value_info type",
    },
    companions=_pkg_resources,
    left_out=("openvino-telemetry",),
    workarounds=_workarounds,
    full_precision=lambda device: F32,
)
