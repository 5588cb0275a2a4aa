"""Describes ONNX Runtime to the host."""

from __future__ import annotations

from harness import versions
from harness.domain.model_formats import ONNX
from harness.domain.packages import Release
from harness.domain.plan import Settings
from harness.frameworks import values
from harness.frameworks.base import Device, Framework
from harness.frameworks.onnxruntime.passes import PASSES
from harness.frameworks.settings import NO_TF32
from harness.frameworks.smoke_models import ONNX_SMOKE_MODEL

GPU_PACKAGE = "onnxruntime-gpu"
CUDA = Device("cuda", "nvidia", GPU_PACKAGE)
MODES = {"sequential": "ORT_SEQUENTIAL", "parallel": "ORT_PARALLEL"}
LEVELS = {
    "ORT_DISABLE_ALL": ("disable_all", "disable", "off", "none", "0"),
    "ORT_ENABLE_BASIC": ("enable_basic", "basic", "1"),
    "ORT_ENABLE_EXTENDED": ("enable_extended", "extended", "2"),
    "ORT_ENABLE_LAYOUT": ("enable_layout", "layout", "3"),
    "ORT_ENABLE_ALL": ("enable_all", "all", "99"),
}


def _cuda_libraries(release: Release, device: Device) -> tuple[str, ...]:
    """Return the CUDA and cuDNN wheels that a release needs, so that the machine needs only a driver."""
    if release.package != GPU_PACKAGE or device.hardware != "nvidia":
        return ()
    parts = ("cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand")
    if versions.matches("<1.19", release.version):
        return (*(f"nvidia-{part}-cu11" for part in parts), "nvidia-cudnn-cu11<9")
    if versions.matches("<1.21", release.version):
        return (*(f"nvidia-{part}-cu12" for part in parts), "nvidia-cudnn-cu12>=9,<10")
    # This release's extras name wheels that were never published.
    if versions.matches("1.27.0", release.version):
        return (*(f"nvidia-{part}" for part in parts), "nvidia-cudnn-cu13>=9,<10")
    return (f"{GPU_PACKAGE}[cuda,cudnn]",)


def _workarounds(device: Device) -> list[Settings]:
    entries = (
        "session.x64quantprecision",
        "session.disable_prepacking",
        "session.disable_double_qdq_remover",
        "session.disable_quant_qdq",
        "mlas.disable_kleidiai",
    )
    options = {
        "cuda": {"use_tf32": "0", "cudnn_conv_algo_search": "DEFAULT", "prefer_nhwc": "0"},
        "tensorrt": {"trt_fp16_enable": "0", "trt_builder_optimization_level": "0"},
    }
    levels = ("ORT_ENABLE_EXTENDED", "ORT_ENABLE_BASIC", "ORT_DISABLE_ALL")
    return [
        *({"config_entries": {entry: "1"}} for entry in entries),
        *({"provider_options": {key: value}} for key, value in options.get(device.target, {}).items()),
        *([NO_TF32] if device.target == "tensorrt" else []),
        *({key: False} for key in ("enable_mem_pattern", "enable_mem_reuse", "enable_cpu_mem_arena")),
        {"use_deterministic_compute": True},
        {"threads": 1},
        *({"graph_optimization_level": level} for level in levels),
    ]


ONNXRUNTIME = Framework(
    name="onnxruntime",
    adapter=f"{__name__}.adapter",
    module="onnxruntime",
    packages=("onnxruntime", GPU_PACKAGE, "onnxruntime-rocm", "onnxruntime-migraphx"),
    oldest="1.15",
    numpy2_since="1.19",
    formats=(ONNX,),
    is_default_for=(ONNX,),
    votes=True,
    reference_label="unoptimised",
    smoke_model=ONNX_SMOKE_MODEL,
    devices={
        "cpu": Device("cpu"),
        "cuda": CUDA,
        "gpu": CUDA,
        "tensorrt": Device("tensorrt", "nvidia", GPU_PACKAGE),
        "rocm": Device("rocm", "amd", "onnxruntime-rocm"),
        "migraphx": Device("migraphx", "amd", "onnxruntime-migraphx"),
    },
    options={
        "graph_optimization_level": values.one_of(
            *LEVELS, aliases={alias: level for level, aliases in LEVELS.items() for alias in aliases}
        ),
        # The usual SessionOptions are listed so that a misspelling is caught before anything runs.
        **dict.fromkeys(("intra_op_num_threads", "inter_op_num_threads"), values.count_or_zero),
        **dict.fromkeys(("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse"), values.switch),
        "use_deterministic_compute": values.switch,
        "log_severity_level": values.one_of("0", "1", "2", "3", "4"),
        "execution_mode": values.one_of(*MODES.values(), aliases=MODES),
        "disabled_optimizers": values.names,
        "config_entries": values.mapping_of(values.booleans_as("1", "0")),
        "provider_options": values.mapping_of(values.booleans_as("1", "0")),
    },
    pass_through=values.text,
    reference_settings={"graph_optimization_level": "ORT_DISABLE_ALL", "threads": 1},
    lacks={
        "format": r"Unsupported model IR version|only \*guarantees\* support for models stamped"
        r"|No corresponding Numpy type",
        "operator": r": NOT_IMPLEMENTED :|is not a registered function/op|No Op registered for",
        "flag": r"Unknown provider option",
    },
    companions=_cuda_libraries,
    variables={"ORT_DISABLE_TELEMETRY": "1"},
    workarounds=_workarounds,
    passes=PASSES,
    full_precision=lambda device: NO_TF32 if device.hardware == "nvidia" else {},
)
