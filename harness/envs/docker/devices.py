"""The ways to give a container a device, none of them privileged."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from harness.domain.plan import Hardware

RENDER_NODES, AMD_COMPUTE, ACCELERATORS, WSL_GPU = "/dev/dri", "/dev/kfd", "/dev/accel", "/dev/dxg"
CURES: dict[Hardware, str] = {
    "nvidia": "Install the NVIDIA Container Toolkit; for Podman, 5.4 or newer with a CDI spec.",
    "amd": "The engine's machine needs the amdgpu driver, /dev/kfd and /dev/dri.",
    "intel-gpu": "The engine's machine needs an Intel GPU under /dev/dri.",
    "npu": "The engine's machine needs the NPU's driver and firmware (intel-fw-npu), and /dev/accel.",
    "opencl": "An NVIDIA card needs the NVIDIA Container Toolkit, and any other /dev/dri.",
}


@dataclass(frozen=True)
class Passthrough:
    nodes: tuple[str, ...] = ()
    """Passed as devices. A user who is not root also needs the groups that own them."""
    options: dict[str, Any] = field(default_factory=dict)
    proof: str | None = None
    """A shell test that the device arrived, for engines that drop a request without a word."""


def passthroughs(hardware: Hardware, card: int | None, is_podman: bool) -> list[Passthrough]:
    """To be tried in order."""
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
    proof = f"test -e /dev/nvidiactl || test -e {WSL_GPU}"
    nvidia = [
        Passthrough((), {"device_requests": [each]}, proof)
        for each in ([cdi] if is_podman else [request, cdi])
    ]
    return nvidia if hardware == "nvidia" else [*nvidia, Passthrough((AMD_COMPUTE, RENDER_NODES)), *intel]
