"""The ways to give a container a GPU or an NPU without making it privileged."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from harness.domain.plan import Hardware

RENDER_NODES, AMD_COMPUTE, ACCELERATORS, WSL_GPU = "/dev/dri", "/dev/kfd", "/dev/accel", "/dev/dxg"
REMEDIES: dict[Hardware, str] = {
    "nvidia": "Install the NVIDIA Container Toolkit; for Podman, 5.4 or newer with a CDI spec.",
    "amd": "The engine's machine needs the amdgpu driver, /dev/kfd and /dev/dri.",
    "intel-gpu": "The engine's machine needs an Intel GPU under /dev/dri.",
    "npu": "The engine's machine needs the NPU's driver and firmware (intel-fw-npu), and /dev/accel.",
    "opencl": "An NVIDIA card needs the NVIDIA Container Toolkit, and any other /dev/dri.",
}


@dataclass(frozen=True)
class Passthrough:
    """One way to give a container a device."""

    nodes: tuple[str, ...] = ()
    """These device nodes are passed in. A user other than root also needs the groups that own them."""
    options: dict[str, Any] = field(default_factory=dict)
    probe: str | None = None
    """This shell test checks that the device is there, because some engines silently ignore the request."""


def passthroughs(hardware: Hardware, card: int | None, is_podman: bool) -> list[Passthrough]:
    """Return the ways to pass this kind of hardware, in the order in which to try them."""
    if hardware == "cpu":
        return [Passthrough()]
    if hardware == "npu":
        return [Passthrough((ACCELERATORS,))]
    if hardware == "amd":
        return [Passthrough((AMD_COMPUTE, RENDER_NODES))]
    intel = [Passthrough((RENDER_NODES,))]
    if os.path.exists(WSL_GPU):
        intel.insert(0, Passthrough((WSL_GPU,), {"binds": ["/usr/lib/wsl:/usr/lib/wsl:ro"]}))
    if hardware == "intel-gpu":
        return intel
    request = {"Driver": "", "DeviceIDs": [str(card or 0)], "Capabilities": [["gpu"]]}
    cdi = {"Driver": "cdi", "DeviceIDs": [f"nvidia.com/gpu={card or 0}"]}
    probe = f"test -e /dev/nvidiactl || test -e {WSL_GPU}"
    nvidia = [
        Passthrough((), {"device_requests": [each]}, probe)
        for each in ([cdi] if is_podman else [request, cdi])
    ]
    return nvidia if hardware == "nvidia" else [*nvidia, Passthrough((AMD_COMPUTE, RENDER_NODES)), *intel]
