"""Check what this machine has for running a matrix, and say what to install for anything that it lacks."""

from __future__ import annotations

import ctypes.util
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from harness.domain.plan import Hardware
from harness.domain.results import HostInfo
from harness.envs.cache import Cache, disk_usage
from harness.envs.docker.devices import REMEDIES
from harness.envs.docker.engine import Engine, EngineUnreachable
from harness.envs.hardware import VENDORS, absence, describe_host, is_certain
from harness.envs.pythons import OLDEST_MINOR, find_python
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS

OPENCL_LOADER = "Install an OpenCL loader (Debian: ocl-icd-libopencl1) and the card's OpenCL driver."
DEVICES: dict[Hardware, tuple[str, str]] = {
    "nvidia": ("cuda, tensorrt", "With an NVIDIA card, install its driver. CUDA comes as wheels."),
    "amd": ("rocm, migraphx", "With an AMD card, install the amdgpu driver and ROCm."),
    "intel-gpu": ("OpenVINO's gpu", "With an Intel GPU, install intel-opencl-icd and join the render group."),
    "opencl": ("opencl", OPENCL_LOADER),
    "npu": ("npu", "With an Intel NPU, install its driver and firmware (intel-fw-npu)."),
}
NEWEST_MINOR = 14


@dataclass(frozen=True)
class Check:
    """One line of `infermatrix doctor`. `found` says what is there, and `cure` says how to fix a lack."""

    topic: str
    name: str
    ok: bool
    found: str
    cure: str | None = None


def check_up(cache: Cache) -> list[Check]:
    """Check the devices, the container engine, the Pythons, the plugins and the cache."""
    return [*_devices(describe_host()), *_engine(cache), *_pythons(), *_plugins(), _cache(cache)]


def _devices(host: HostInfo) -> Iterator[Check]:
    yield Check("device", "cpu", True, f"{host.cpu}, {host.cores} cores: {' '.join(host.cpu_features)}")
    for hardware, (name, cure) in DEVICES.items():
        cards = [gpu for gpu in host.gpus if gpu.vendor in VENDORS.get(hardware, ())]
        found = "; ".join(
            f"{number}: {gpu.name}, driver {gpu.driver}"
            + (f", compute capability {gpu.compute_capability}" if gpu.compute_capability else "")
            for number, gpu in enumerate(cards)
        )
        if not is_certain(hardware, host):
            yield Check("device", name, False, absence(hardware, host) or "can't tell", cure)
        elif hardware in ("opencl", "intel-gpu") and not ctypes.util.find_library("OpenCL"):
            yield Check("device", name, False, f"{found}, but no libOpenCL", OPENCL_LOADER)
        else:
            yield Check("device", name, True, found or "present")


def _engine(cache: Cache) -> Iterator[Check]:
    engine = Engine(cache)
    try:
        info, version = engine.info, engine.version["Version"]
    except EngineUnreachable as error:
        yield Check("engine", "containers", False, error.problem, error.remedy)
        return
    except Unavailable as error:
        yield Check("engine", "containers", False, error.cause)
        return
    kind = "Podman" if engine.is_podman else "Docker"
    yield Check("engine", "containers", True, f"{kind} {version} at {engine.address}")
    if info.get("MemoryLimit"):
        yield Check("engine", "memory limits", True, "enforced")
    else:
        yield Check(
            "engine",
            "memory limits",
            False,
            "not enforced",
            "A rootless engine needs cgroup v2 and systemd for them.",
        )
    discovered = [device["ID"] for device in info.get("DiscoveredDevices") or () if "nvidia" in device["ID"]]
    if "nvidia" in (info.get("Runtimes") or ()) or discovered or shutil.which("nvidia-ctk"):
        yield Check("engine", "NVIDIA in containers", True, "the NVIDIA Container Toolkit is installed")
    else:
        yield Check("engine", "NVIDIA in containers", False, "no toolkit was found", REMEDIES["nvidia"])


def _pythons() -> Iterator[Check]:
    for minor in range(OLDEST_MINOR, max(NEWEST_MINOR, sys.version_info.minor) + 1):
        path = find_python(f"3.{minor}")
        cure = None if path else f"uv downloads it when a release needs it. Or: pyenv install 3.{minor}"
        yield Check("python", f"3.{minor}", path is not None, path or "not installed", cure)


def _plugins() -> Iterator[Check]:
    for name in FRAMEWORKS:
        if name not in FRAMEWORKS.built_in:
            yield Check("plugin", name, True, "loaded")
    for problem in FRAMEWORKS.plugin_problems():
        yield Check("plugin", "broken", False, problem, "Upgrade the plugin, or uninstall it.")


def _cache(cache: Cache) -> Check:
    used, free = disk_usage(cache.contents()) / 1e9, shutil.disk_usage(cache.root).free / 1e9
    cure = None if free >= 5 else "Free some space, run `infermatrix clean`, or set INFERMATRIX_CACHE."
    return Check("cache", "disk", cure is None, f"{used:.1f} GB in {cache.root}, {free:.0f} GB free", cure)
