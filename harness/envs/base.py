"""The interface that every kind of environment implements."""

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
    """One installed release of a framework, in a virtual environment, an interpreter or a container."""

    kind: str
    label: str

    @abc.abstractmethod
    def prepare(self) -> None:
        """Build or find the environment, or raise Unavailable."""

    @abc.abstractmethod
    def transport(self, variables: Mapping[str, str]) -> Transport:
        """Return the means to start a worker here, with these extra environment variables."""

    @abc.abstractmethod
    def release_in(self, info: WorkerInfo) -> tuple[str, str]:
        """Return the package and version that a worker found here.

        Raise Unavailable if they are the wrong ones.
        """

    @property
    def requirements(self) -> tuple[str, ...]:
        """The packages that the matrix added to the release's own."""
        return ()

    def repair(self) -> bool:
        """Check the installed files after a failure, and build the environment again if any is damaged.

        Return whether the files have been replaced since the last call.
        """
        return False

    def rebuild(self) -> bool:
        """Build the environment again after a failed smoke test, if that could help.

        Return whether it was rebuilt.
        """
        return False

    def provenance(self) -> dict[str, str | None]:
        """Return the fields of EnvironmentInfo that record where the environment came from."""
        return {}

    def machine(self, local: HostInfo) -> HostInfo:
        """Describe the machine that its cells run on, which is `local` unless the environment is remote."""
        return local

    def selecting(self, card: Gpu) -> dict[str, str]:
        """Return the environment variables that make this NVIDIA card the only visible one."""
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": str(card.index)}

    def close(self) -> None:
        """Release any lock that the environment holds."""
        return


def release_held(info: WorkerInfo, framework: Framework, claimed: str | None, holder: str) -> tuple[str, str]:
    """Return the package and version in an environment that the user built. Raise Unavailable if that is not
    the `claimed` version.

    The imported module's version is trusted over pip's metadata, because a module on PYTHONPATH shadows the
    installed one.
    """
    number = re.match(r"\d+(\.\d+)*", info.build)
    package, version = framework.packages[0], number[0] if number else info.build
    for name in framework.packages:
        if name in info.packages and versions.matches(version, info.packages[name]):
            package, version = name, info.packages[name]
    if claimed is not None and not versions.matches(claimed, version):
        raise Unavailable(f"{holder} holds {package} {version}, not {claimed}")
    return package, version
