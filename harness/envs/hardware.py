"""Detect this machine's CPU and GPUs, without importing a framework or downloading a wheel."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.domain.plan import Hardware
from harness.domain.results import Gpu, HostInfo

VENDORS = {
    "nvidia": ("nvidia",),
    "amd": ("amd",),
    "intel-gpu": ("intel",),
    "opencl": ("nvidia", "intel", "amd"),
}
PCI_VENDORS = {"0x8086": "intel", "0x1002": "amd"}
# Frameworks choose their kernels by these instruction sets.
CPU_FEATURES = re.compile(
    r"avx2?|avx512f|avx512_(vnni|bf16|fp16)|avx_vnni|amx_\w+|f16c|fma|asimd\w*|sve2?|bf16|i8mm"
)
# These environment variables can change results. Names that suggest a secret are left out.
TUNING_VARIABLES = re.compile(
    r"(OMP|MKL|KMP|DNNL|ONEDNN|OPENBLAS|OPENCV|ORT|OV|FLAGS)_(?!\w*(TOKEN|KEY|SECRET|PASSWORD))\w+"
    r"|CUDA_VISIBLE_DEVICES|NVIDIA_TF32_OVERRIDE"
)


Ask = Callable[[Sequence[str]], str]
"""Runs a command on some machine, and returns what it prints, or an empty string if it fails."""


def describe_host() -> HostInfo:
    """Return this machine's name, CPU, visible GPUs and tuning variables."""
    return HostInfo(
        name=platform.node(),
        platform=platform.platform(),
        **describe_cpu(_read(Path("/proc/cpuinfo")), platform.machine()),
        cores=usable_cores(),
        gpus=_visible(nvidia_gpus(_ask_here)) + _other_gpus(),
        variables=tuning_variables(),
    )


def describe_cpu(cpuinfo: str, architecture: str) -> dict[str, Any]:
    """Return the `cpu` and `cpu_features` fields of HostInfo, from the text of /proc/cpuinfo."""
    model = re.search(r"^model name\s*:\s*(.+)", cpuinfo, re.MULTILINE)
    features = re.search(r"^(?:flags|Features)\s*:\s*(.+)", cpuinfo, re.MULTILINE)
    return {
        "cpu": model[1].strip() if model else architecture,
        "cpu_features": sorted(filter(CPU_FEATURES.fullmatch, features[1].split())) if features else [],
    }


def tuning_variables() -> dict[str, str]:
    """Return the environment variables that can change a framework's results, such as OMP_NUM_THREADS."""
    return {name: value for name, value in sorted(os.environ.items()) if TUNING_VARIABLES.fullmatch(name)}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def gpu_for(hardware: Hardware, host: HostInfo, card: int | None = None) -> Gpu | None:
    """Return the GPU of this kind that has the number `card`, by default the first, or None."""
    found = [gpu for gpu in host.gpus if gpu.vendor in VENDORS.get(hardware, ())]
    return next(iter(found[card or 0 :]), None)


def is_certain(hardware: Hardware, host: HostInfo) -> bool:
    """Return whether this kind of hardware is known to be present."""
    if hardware in ("cpu", "npu"):
        return absence(hardware, host) is None
    return gpu_for(hardware, host) is not None


def absence(hardware: Hardware, host: HostInfo, card: int | None = None) -> str | None:
    """Return the reason why this hardware is known to be absent, or None if it may be present.

    The worker then finds out.
    """
    if hardware == "cpu" or gpu_for(hardware, host, card):
        return None
    if gpu_for(hardware, host):
        return f"there is no NVIDIA GPU number {card} (they count from 0)"
    if hardware == "amd":
        return "no AMD GPU was found (none under /dev/dri)"
    if hardware == "nvidia":
        return "no NVIDIA GPU was found (nvidia-smi lists none that is visible)"
    if hardware == "npu":
        return None if any(Path("/dev/accel").glob("accel*")) else "no NPU was found (no /dev/accel)"
    # WSL's /dev/dxg, other vendors' render nodes and other systems don't say whose GPU they are.
    if Path("/dev/dxg").exists() or sys.platform != "linux":
        return None
    if hardware == "opencl":
        return None if any(Path("/dev/dri").glob("renderD*")) else "no GPU was found for OpenCL"
    return "no Intel GPU was found (none under /dev/dri)" if hardware == "intel-gpu" else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _ask_here(command: Sequence[str]) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def nvidia_gpus(ask: Ask) -> list[Gpu]:
    """List the NVIDIA GPUs that nvidia-smi reports when `ask` runs it."""

    def listing(fields: str) -> str:
        return ask(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]).strip()

    # Drivers before 510 don't know compute_cap.
    rows = (listing("name,driver_version,compute_cap") or listing("name,driver_version")).splitlines()
    keys = ("name", "driver", "compute_capability")
    return [
        Gpu(vendor="nvidia", index=index, **dict(zip(keys, map(str.strip, row.split(",")), strict=False)))
        for index, row in enumerate(rows)
    ]


def _visible(gpus: list[Gpu]) -> list[Gpu]:
    """Keep the GPUs that CUDA_VISIBLE_DEVICES allows, in its order."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or visible.startswith(("GPU-", "MIG-")):
        return gpus
    indices = [int(index) for index in visible.split(",") if index.strip().isdecimal()]
    return [gpus[index] for index in indices if index < len(gpus)]


def _other_gpus() -> list[Gpu]:
    """List the Intel and AMD GPUs that have a render node."""
    gpus = []
    for node in sorted(Path("/dev/dri").glob("renderD*")):
        device = Path("/sys/class/drm") / node.name / "device"
        if vendor := PCI_VENDORS.get(_read(device / "vendor").strip()):
            name = f"{vendor} GPU {_read(device / 'device').strip()}"
            gpus.append(Gpu(name=name, vendor=vendor, driver=(device / "driver").resolve().name))
    return gpus
