"""Run a release in a container."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness.domain.plan import ContainerSpec, DockerfileImage, GivenImage, WheelImage
from harness.domain.results import Gpu, HostInfo
from harness.envs.base import Environment, release_held
from harness.envs.docker.container import open_container
from harness.envs.docker.dockerfile_image import dockerfile_image, extended_image
from harness.envs.docker.engine import is_remote
from harness.envs.docker.images import BuildContext, Image, proxy_variables, pull
from harness.envs.docker.transport import ContainerTransport, WorkerContainer
from harness.envs.docker.wheel_image import AS_OF_LABEL, SITE_PACKAGES, wheel_image
from harness.envs.hardware import describe_cpu, gpu_for, nvidia_gpus, tuning_variables
from harness.envs.transport import WorkerInfo
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS

# This script prints the first Python that has the framework. It searches PATH first, as the image's user
# would.
FIND_PYTHON = """
cd /
finds="import importlib.util as u, sys; u.find_spec('$1').origin or sys.exit(1); print(sys.executable)"
numbered=$(IFS=:; for folder in $PATH; do ls "$folder"/python3.*[0-9]; done)
usual=$(ls /opt/*/bin/python3 /opt/*/envs/*/bin/python3 /*venv/bin/python3 /*/.venv/bin/python3)
for python in ${2:-python3 python $numbered $usual}; do
    "$python" -c "$finds" && break
done
"""
SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")
ENTRYPOINT_S = 30


class ContainerEnvironment(Environment):
    """An image and its one running container, which serves all its cells from the smoke test to the last
    timing.
    """

    kind = "container"

    def __init__(self, spec: ContainerSpec, build_context: BuildContext, host: HostInfo) -> None:
        self._spec = spec
        self._build_context = build_context
        self._framework = FRAMEWORKS[spec.framework]
        # The engine numbers all cards, while a cell numbers only those in CUDA_VISIBLE_DEVICES.
        card = None if is_remote() else gpu_for("nvidia", host, spec.sandbox.card)
        self._sandbox = replace(spec.sandbox, card=card.index) if card else spec.sandbox
        self.label = _label(spec)

    def prepare(self) -> None:
        source, docker_context = self._spec.image, self._build_context.docker_context
        docker_context.engine.remove_abandoned_containers()
        if isinstance(source, WheelImage):
            self._image = wheel_image(source, self._sandbox, self._build_context)
        elif isinstance(source, DockerfileImage):
            self._image = dockerfile_image(source, self._build_context)
        else:
            self._image = Image(
                source.reference,
                pull(
                    docker_context,
                    source.reference,
                    self._build_context.say,
                    self._build_context.pulls_afresh,
                ),
            )
        self._worker_container = WorkerContainer(
            lambda: open_container(docker_context, self._image.id, self._sandbox)
        )
        self._python = [self._image.python] if self._image.python else self._find_python()
        if self._spec.requirements:
            self._worker_container.container.close()
            self._image = extended_image(self._image, self._python, self._spec, self._build_context)
            self._worker_container = WorkerContainer(
                lambda: open_container(docker_context, self._image.id, self._sandbox)
            )

    def transport(self, variables: Mapping[str, str]) -> ContainerTransport:
        proxies = proxy_variables() if self._sandbox.network else {}
        # Tuning variables are passed in, so that results match those outside a container. Paths and card
        # numbers would mean something else inside.
        tuning = {name: value for name, value in tuning_variables().items() if "/" not in value}
        tuning.pop("CUDA_VISIBLE_DEVICES", None)
        merged = {**tuning, **proxies, **self._framework.variables, **variables}
        # The image may find its framework through these paths, so a config extends them and does not replace
        # them.
        for name in SEARCH_PATHS:
            if name in merged and (own := self._image.variables.get(name)):
                merged[name] = f"{merged[name]}:{own}"
        return ContainerTransport(self._worker_container, self._python, self._framework.adapter, merged)

    def release_in(self, info: WorkerInfo) -> tuple[str, str]:
        if isinstance(self._spec.image, WheelImage):
            if not info.module_file.startswith(SITE_PACKAGES):
                raise Unavailable(f"{info.module_file} was imported in place of {self.label}")
            release = self._spec.image.wheels.release
            return release.package, release.version
        return release_held(info, self._framework, self._spec.version, self.label)

    def provenance(self) -> dict[str, Any]:
        return {
            "image": self._image.reference,
            "image_digest": self._image.digest,
            "container": self._worker_container.container.id[:12],
            "resolved_as_of": self._image.labels.get(AS_OF_LABEL) or None,
            "memory_limit_bytes": self._sandbox.memory_bytes,
            "python_command": self._python,
        }

    def machine(self, local: HostInfo) -> HostInfo:
        if not is_remote():
            return local
        info, ask = self._build_context.docker_context.engine.info, self._worker_container.container.ask
        cards = nvidia_gpus(ask)
        return HostInfo(
            name=info["Name"],
            platform=f"{info['OperatingSystem']} {info['KernelVersion']}",
            cores=info["NCPU"],
            # The container sees only its own card, so that card is listed at the number that was asked for.
            gpus=cards * ((self._sandbox.card or 0) + 1),
            **describe_cpu(ask(["cat", "/proc/cpuinfo"]), info["Architecture"]),
        )

    def selecting(self, card: Gpu) -> dict[str, str]:
        return {}

    def _find_python(self) -> list[str]:
        """Return the command that starts a Python with the framework.

        The image's entrypoint is tried last.
        """
        search = ["sh", "-c", FIND_PYTHON, "sh", self._framework.module, self._spec.python or ""]
        if python := self._worker_container.container.ask(search):
            return [python.splitlines()[-1]]
        entrypoint = self._image.details["Config"].get("Entrypoint") or []
        via_entrypoint = entrypoint and self._worker_container.container.ask(
            ["timeout", str(ENTRYPOINT_S), *entrypoint, *search]
        )
        if via_entrypoint and re.fullmatch(r"/\S*python[\d.]*", python := via_entrypoint.splitlines()[-1]):
            return [*entrypoint, python]
        if starved := self._worker_container.memory_limit.explain(None):
            raise Unavailable(f"Python could not start in {self.label}: {starved}")
        if self._spec.python:
            raise Unavailable(
                f"{self.label} has no Python at {self._spec.python} that has {self._framework.module}"
            )
        remedy = "If it has one, give its path as `interpreter`."
        raise Unavailable(f"no Python in {self.label} has {self._framework.module}. {remedy}")


def _label(spec: ContainerSpec) -> str:
    if isinstance(spec.image, GivenImage):
        return f"the image {spec.image.reference}"
    if isinstance(spec.image, DockerfileImage):
        return f"the image from {spec.image.path.name}"
    return f"{spec.image.wheels.release.package} {spec.image.wheels.release.version} in a container"
