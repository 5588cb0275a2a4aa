"""What this machine has, found without importing a framework or downloading a wheel."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from harness.domain.results import Gpu, HostInfo
from harness.frameworks.description import Hardware

PCI_VENDORS = {"0x8086": "intel", "0x1002": "amd"}
# The instruction sets by which frameworks choose their kernels.
CPU_FEATURES = re.compile(
    r"avx2?|avx512f|avx512_(vnni|bf16|fp16)|avx_vnni|amx_\w+|f16c|fma|asimd\w*|sve2?|bf16|i8mm"
)
# Variables of the caller's that change results.
TUNING_VARIABLES = re.compile(
    r"(OMP|MKL|KMP|DNNL|ONEDNN|OPENBLAS|OPENCV|ORT|OV|FLAGS)_(?!\w*(TOKEN|KEY|SECRET|PASSWORD))\w+"
    r"|CUDA_VISIBLE_DEVICES|NVIDIA_TF32_OVERRIDE"
)


def describe_host() -> HostInfo:
    cpuinfo = _read(Path("/proc/cpuinfo"))
    model = re.search(r"^model name\s*:\s*(.+)", cpuinfo, re.MULTILINE)
    features = re.search(r"^(?:flags|Features)\s*:\s*(.+)", cpuinfo, re.MULTILINE)
    return HostInfo(
        name=platform.node(),
        platform=platform.platform(),
        cpu=model[1].strip() if model else platform.machine(),
        cpu_features=sorted(filter(CPU_FEATURES.fullmatch, features[1].split())) if features else [],
        cores=usable_cores(),
        gpus=_nvidia_gpus() + _other_gpus(),
        variables={
            name: value for name, value in sorted(os.environ.items()) if TUNING_VARIABLES.fullmatch(name)
        },
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def gpu_for(hardware: Hardware, host: HostInfo) -> Gpu | None:
    vendors = {"nvidia": ("nvidia",), "intel-gpu": ("intel",), "opencl": ("nvidia", "intel", "amd")}
    return next((gpu for gpu in host.gpus if gpu.vendor in vendors.get(hardware, ())), None)


def is_certain(hardware: Hardware, host: HostInfo) -> bool:
    if hardware in ("cpu", "npu"):
        return absence(hardware, host) is None
    return gpu_for(hardware, host) is not None


def absence(hardware: Hardware, host: HostInfo) -> str | None:
    """Why this kind of device can't be here. Where it might be, the worker has the last word."""
    if hardware == "cpu" or gpu_for(hardware, host):
        return None
    if hardware == "nvidia":
        return "no NVIDIA GPU was found (nvidia-smi lists none that is visible)"
    if hardware == "npu":
        return None if any(Path("/dev/accel").glob("accel*")) else "no NPU was found (no /dev/accel)"
    # WSL's /dev/dxg, other vendors' render nodes and other systems don't say whose GPU they are.
    if Path("/dev/dxg").exists() or sys.platform != "linux":
        return None
    if hardware == "opencl":
        return None if any(Path("/dev/dri").glob("renderD*")) else "no GPU was found for OpenCL"
    return "no Intel GPU was found (none under /dev/dri)"


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _nvidia_smi(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [[field.strip() for field in line.split(",")] for line in listing.splitlines() if line.strip()]


def _nvidia_gpus() -> list[Gpu]:
    # Drivers before 510 don't know compute_cap.
    rows = _nvidia_smi("name,driver_version,compute_cap") or _nvidia_smi("name,driver_version")
    gpus = [
        Gpu(vendor="nvidia", **dict(zip(("name", "driver", "compute_capability"), row, strict=False)))
        for row in rows
    ]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or visible.startswith(("GPU-", "MIG-")):
        return gpus
    indices = [int(index) for index in visible.split(",") if index.strip().isdecimal()]
    return [gpus[index] for index in indices if index < len(gpus)]


def _other_gpus() -> list[Gpu]:
    gpus = []
    for node in sorted(Path("/dev/dri").glob("renderD*")):
        device = Path("/sys/class/drm") / node.name / "device"
        if vendor := PCI_VENDORS.get(_read(device / "vendor").strip()):
            name = f"{vendor} GPU {_read(device / 'device').strip()}"
            gpus.append(Gpu(name=name, vendor=vendor, driver=(device / "driver").resolve().name))
    return gpus
