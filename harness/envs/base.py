"""The seam between the scheduler and the places where cells run."""

from __future__ import annotations

import abc
import re
from collections.abc import Mapping

from harness import versions
from harness.domain.results import Gpu, HostInfo
from harness.envs.transport import Transport, WorkerInfo
from harness.errors import Unavailable
from harness.frameworks.base import Framework


class Environment(abc.ABC):
    kind: str
    label: str

    @abc.abstractmethod
    def prepare(self) -> None:
        """Make it ready, if it is not. Raises Unavailable."""

    @abc.abstractmethod
    def transport(self, variables: Mapping[str, str]) -> Transport: ...

    @abc.abstractmethod
    def release_in(self, info: WorkerInfo) -> tuple[str, str]:
        """The package and version that it really holds. Raises Unavailable if that is the wrong one."""

    def rebuild(self) -> bool:
        """After it failed its proof: make it afresh, if that could help."""
        return False

    def provenance(self) -> dict[str, str | None]:
        """Fields of EnvironmentInfo."""
        return {}

    def machine(self, local: HostInfo) -> HostInfo:
        return local

    def selecting(self, card: Gpu) -> dict[str, str]:
        """The variables that make this NVIDIA card the only one."""
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": str(card.index)}

    def close(self) -> None:
        return


def release_held(info: WorkerInfo, framework: Framework, claimed: str | None, holder: str) -> tuple[str, str]:
    """For what we did not install. The module is the witness: one on PYTHONPATH shadows pip's."""
    number = re.match(r"\d+(\.\d+)*", info.build)
    package, version = framework.packages[0], number[0] if number else info.build
    for name in framework.packages:
        if name in info.packages and versions.matches(version, info.packages[name]):
            package, version = name, info.packages[name]
    if claimed is not None and not versions.matches(claimed, version):
        raise Unavailable(f"{holder} holds {package} {version}, not {claimed}")
    return package, version
