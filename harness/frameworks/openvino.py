from __future__ import annotations

from harness import versions
from harness.domain.packages import Release
from harness.frameworks import values
from harness.frameworks.description import Device, Framework


def _pkg_resources(release: Release, device: Device) -> tuple[str, ...]:
    return ("setuptools<81",) if versions.matches("<2023", release.version) else ()


OPENVINO = Framework(
    name="openvino",
    adapter="ov",
    module="openvino",
    packages=("openvino",),
    oldest="2022.2",
    numpy2_since="2024.4",
    formats=("onnx", "ir"),
    devices={
        "cpu": Device("cpu"),
        "gpu": Device("gpu", "intel-gpu"),
        "npu": Device("npu", "npu"),
        "auto": Device("auto"),
    },
    options={"model_format": values.one_of("onnx", "ir")},
    pass_through=values.booleans_as("YES", "NO"),
    plainest={"INFERENCE_PRECISION_HINT": "f32", "threads": 1},
    lacks={
        "format": r"Unsupported IR version|from unsupported opset",
        "operator": r"does not support the following ONNX operations|No conversion rule found"
        r"|Unsupported operation of type|Opset does not contain the operation type",
    },
    companions=_pkg_resources,
    left_out=("openvino-telemetry",),
)
