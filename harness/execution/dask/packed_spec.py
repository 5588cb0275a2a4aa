"""Making an environment's spec hold on another machine, with its local wheels and that machine's indexes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.domain.packages import Indexes
from harness.domain.plan import ContainerSpec, DockerfileImage, EnvironmentSpec, VirtualEnvSpec, WheelImage
from harness.envs.docker.dockerfile_image import context_of
from harness.envs.listings import Source
from harness.execution.dask.transfer import Manifest, Packer
from harness.frameworks import FRAMEWORKS


@dataclass(frozen=True)
class PackedSpec:
    """An environment's spec, with the local files that it names."""

    spec: EnvironmentSpec
    manifests: Mapping[str, Manifest]
    """The files to send, by the path or the address of the wheel folder that they stand for."""

    @classmethod
    def of(cls, spec: EnvironmentSpec, clients_own: Indexes, packer: Packer) -> PackedSpec:
        """Pack a spec, leaving out the index settings that are the client's own."""
        manifests: dict[str, Manifest] = {}
        framework = FRAMEWORKS[getattr(spec, "framework", "onnxruntime")]

        def file(path: str) -> str:
            manifests[path] = packer.manifest({Path(path).name: Path(path)})
            return path

        def dockerfile(path: Path) -> Path:
            # The worker reads these two to list the context again, even if the context leaves them out.
            read = [name for name in (path.name, ".dockerignore") if (path.parent / name).is_file()]
            manifests[str(path)] = packer.tree(path.parent, sorted({*read, *context_of(path)}), read)
            return path

        def indexes(given: Indexes) -> Indexes:
            matrixs_own = _without(given, clients_own)
            for link in matrixs_own.find_links:
                if folder := Source(link).folder:
                    # Of the framework, only the release that is wanted travels.
                    wheels = [
                        each
                        for each in sorted(folder.glob("*.whl"))
                        if canonicalize_name(each.name.partition("-")[0]) not in framework.packages
                    ]
                    manifests[link] = packer.manifest({each.name: each for each in wheels})
            return matrixs_own

        return cls(_Rewriter(file, dockerfile, indexes).spec(spec), manifests)

    def unpacked(self, workers_own: Indexes, folder_of: Callable[[Manifest], Path]) -> EnvironmentSpec:
        """Return the spec with the worker's paths and index settings."""

        def file(path: str) -> str:
            return str(folder_of(self.manifests[path]) / Path(path).name)

        def indexes(given: Indexes) -> Indexes:
            links = (
                folder_of(self.manifests[k]).as_uri() if k in self.manifests else k for k in given.find_links
            )
            return workers_own.overlaid_with(replace(given, find_links=tuple(links)))

        return _Rewriter(file, lambda path: Path(file(str(path))), indexes).spec(self.spec)


def _without(indexes: Indexes, settings: Indexes) -> Indexes:
    """Return what the matrix added to the client's pip settings, whose paths and passwords are not sent."""
    return Indexes(
        index_url=None if indexes.index_url == settings.index_url else indexes.index_url,
        extra_index_urls=tuple(
            url for url in indexes.extra_index_urls if url not in settings.extra_index_urls
        ),
        find_links=tuple(url for url in indexes.find_links if url not in settings.find_links),
        no_index=indexes.no_index and not settings.no_index,
    )


@dataclass(frozen=True)
class _Rewriter:
    """Applies a function to each path and each set of indexes in a spec."""

    file: Callable[[str], str]
    dockerfile: Callable[[Path], Path]
    indexes: Callable[[Indexes], Indexes]

    def spec(self, spec: EnvironmentSpec) -> EnvironmentSpec:
        if isinstance(spec, VirtualEnvSpec):
            return self._wheels(spec)
        if not isinstance(spec, ContainerSpec):
            return spec
        image = spec.image
        if isinstance(image, WheelImage):
            image = replace(image, wheels=self._wheels(image.wheels))
        elif isinstance(image, DockerfileImage):
            image = replace(image, path=self.dockerfile(image.path), indexes=self.indexes(image.indexes))
        requirements = self._requirements(spec.requirements)
        return replace(spec, image=image, requirements=requirements, indexes=self.indexes(spec.indexes))

    def _wheels(self, spec: VirtualEnvSpec) -> VirtualEnvSpec:
        wheels = (
            replace(each, local_path=each.local_path and self.file(each.local_path))
            for each in spec.release.wheels
        )
        return replace(
            spec,
            release=replace(spec.release, wheels=tuple(wheels)),
            indexes=self.indexes(spec.indexes),
            requirements=self._requirements(spec.requirements),
        )

    def _requirements(self, requirements: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(self.file(each) if os.path.isabs(each) else each for each in requirements)
