from __future__ import annotations

from harness import versions
from harness.domain.packages import Release
from harness.frameworks import values
from harness.frameworks.description import Device, Framework

GPU_PACKAGE = "onnxruntime-gpu"
CUDA = Device("cuda", "nvidia", GPU_PACKAGE)
LEVELS = {
    "ORT_DISABLE_ALL": ("disable_all", "disable", "off", "none", "0"),
    "ORT_ENABLE_BASIC": ("enable_basic", "basic", "1"),
    "ORT_ENABLE_EXTENDED": ("enable_extended", "extended", "2"),
    "ORT_ENABLE_LAYOUT": ("enable_layout", "layout", "3"),
    "ORT_ENABLE_ALL": ("enable_all", "all", "99"),
}


def _cuda_libraries(release: Release, device: Device) -> tuple[str, ...]:
    # Before 1.21 there are no extras, and those of 1.27.0 don't resolve: the machine's own CUDA serves.
    has_extras = release.package == GPU_PACKAGE and versions.matches(">=1.21,!=1.27.0", release.version)
    return (f"{GPU_PACKAGE}[cuda,cudnn]",) if has_extras and device.hardware == "nvidia" else ()


ONNXRUNTIME = Framework(
    name="onnxruntime",
    adapter="ort",
    packages=("onnxruntime", GPU_PACKAGE),
    oldest="1.15",
    numpy2_since="1.19",
    formats=("onnx",),
    devices={
        "cpu": Device("cpu"),
        "cuda": CUDA,
        "gpu": CUDA,
        "tensorrt": Device("tensorrt", "nvidia", GPU_PACKAGE),
    },
    options={
        "graph_optimization_level": values.one_of(
            *LEVELS, aliases={alias: level for level, aliases in LEVELS.items() for alias in aliases}
        ),
        "disabled_optimizers": values.names,
        "config_entries": values.mapping_of(values.booleans_as("1", "0")),
        "provider_options": values.mapping_of(values.booleans_as("1", "0")),
    },
    pass_through=values.text,
    plainest={"graph_optimization_level": "ORT_DISABLE_ALL", "threads": 1},
    lacks={
        "format": r"Unsupported model IR version|only \*guarantees\* support for models stamped"
        r"|No corresponding Numpy type",
        "operator": r": NOT_IMPLEMENTED :|is not a registered function/op|No Op registered for",
        "flag": r"Unknown provider option",
    },
    companions=_cuda_libraries,
    variables={"ORT_DISABLE_TELEMETRY": "1"},
)
