"""Resolve a version as the user typed it, such as `1.20` or a range, to releases and their environments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness import versions
from harness.domain.packages import Release, ReleaseSource
from harness.domain.plan import (
    ContainerSpec,
    DockerfileImage,
    EnvironmentSpec,
    GivenImage,
    InterpreterSpec,
    NoEnvironment,
    Sandbox,
    VirtualEnvSpec,
    WheelImage,
)
from harness.errors import BadInput, Unavailable, suggest
from harness.frameworks.base import Device
from harness.matrix.blocks import Block


@dataclass(frozen=True)
class Resolved:
    """One release and the environment for it.

    `version` is None if it is unavailable or not known until it runs.
    """

    package: str
    version: str | None
    environment: EnvironmentSpec
    is_latest: bool = False


def resolve(block: Block, requested: str, device_name: str, source: ReleaseSource) -> list[Resolved]:
    """Return the releases that `requested` stands for on a device, oldest first.

    If none can be installed, the one result has a `NoEnvironment` that says why.
    """
    framework, isolation = block.framework, block.isolation
    device = framework.device(device_name)
    package = package_for(block, device_name)
    if not isolation.installs_wheels and not (isolation.takes_version and versions.is_range(requested)):
        today = _current_release(block, requested, package, source) if isolation.dockerfile else None
        return [Resolved(package, None, _users_environment(block, requested, package, device, today))]
    try:
        is_full = requested.count(".") >= 2
        releases = source.releases(package, block.indexes, holding=requested if is_full else None)
        chosen = choose(releases, requested, framework.oldest, block.pre)
        if not chosen:
            raise Unavailable(_why_absent(block, package, requested, releases, source))
    except Unavailable as error:
        return [Resolved(package, None, NoEnvironment(str(error)))]
    newest = choose(releases, versions.LATEST, framework.oldest, block.pre)
    return [
        Resolved(
            package, release.version, _environment_for(block, release, device), is_latest=release in newest
        )
        for release in chosen
    ]


def package_for(block: Block, device_name: str) -> str:
    """Return the distribution that a block installs for a device, such as `onnxruntime-gpu`."""
    return block.package or block.framework.device(device_name).package or block.framework.packages[0]


def _current_release(block: Block, requested: str, package: str, source: ReleaseSource) -> str | None:
    """Return the release that `latest` or `1.20` means today, so that an image is rebuilt when that changes.

    A Dockerfile may build from source, so a version that no index has is not an error.
    """
    if requested.count(".") >= 2:
        return None
    try:
        chosen = choose(source.releases(package, block.indexes), requested, block.framework.oldest, block.pre)
    except Unavailable:
        return None
    return chosen[-1].version if chosen else None


def _environment_for(block: Block, release: Release, device: Device) -> EnvironmentSpec:
    """Return the environment for a release that an index lists."""
    if not block.isolation.installs_wheels:
        return _users_environment(block, release.version, release.package, device)
    requirements = (*block.framework.companions(release, device), *block.requirements)
    wheels = VirtualEnvSpec(block.framework.name, release, block.indexes, block.python, requirements)
    if not block.isolation.in_container:
        return wheels
    return ContainerSpec(
        block.framework.name, WheelImage(wheels, block.isolation.base_image), _sandbox(block, device)
    )


def _users_environment(
    block: Block, version: str, package: str, device: Device, today: str | None = None
) -> EnvironmentSpec:
    """Return the user's image, Dockerfile or interpreter.

    Its release is checked against `version` at run time.
    """
    isolation, name = block.isolation, block.framework.name
    claimed = None if version in (versions.INSTALLED, versions.LATEST) else version
    interpreter = isolation.interpreter and isolation.interpreter.replace("{version}", version)
    image: GivenImage | DockerfileImage
    if isolation.image:
        image = GivenImage(isolation.image.replace("{version}", version))
    elif isolation.dockerfile:
        numpy = "numpy<2" if block.framework.needs_numpy1(version) else "numpy"
        base = {"BASE_IMAGE": isolation.base_image} if isolation.base_image else {}
        arguments = {"PACKAGE": package, "NUMPY": numpy, **base, **isolation.build_args, "VERSION": version}
        image = DockerfileImage(isolation.dockerfile, tuple(arguments.items()), block.indexes, today)
    else:
        return InterpreterSpec(name, interpreter or "", claimed)
    return ContainerSpec(
        name, image, _sandbox(block, device), interpreter, claimed, block.requirements, block.indexes
    )


def _sandbox(block: Block, device: Device) -> Sandbox:
    return Sandbox(device.hardware, device.card, memory_bytes=block.isolation.memory_bytes)


def choose(releases: Sequence[Release], requested: str, oldest: str, pre: bool) -> list[Release]:
    """Return the installable releases that match `requested`.

    A yanked release or a pre-release is chosen only if it is named in full, or if nothing else matches the
    name. With `pre`, pre-releases count as ordinary ones. A range with no lower bound starts at `oldest`.
    """
    installable = [release for release in releases if release.wheels]
    usual = [
        release
        for release in installable
        if not release.yanked and (pre or not versions.sort_key(release.version).is_prerelease)
    ]
    if requested == versions.LATEST:
        return usual[-1:]
    if versions.is_range(requested):
        floor = f">={oldest}" if versions.is_open_below(requested) else versions.ALL
        return [
            r for r in usual if versions.matches(requested, r.version) and versions.matches(floor, r.version)
        ]
    exact = [r for r in installable if r.version == requested and requested.count(".") >= 2]
    for candidates in (exact, usual, installable):
        if named := [release for release in candidates if versions.matches(requested, release.version)]:
            return named[-1:]
    return []


def _why_absent(
    block: Block, package: str, requested: str, releases: Sequence[Release], source: ReleaseSource
) -> str:
    """Explain why a release can't be installed here, or raise BadInput if it never existed."""
    if not releases and package not in block.framework.packages:
        raise BadInput(f"no index has a package '{package}'", suggest(package, block.framework.packages))
    if not releases or requested in (versions.LATEST, versions.ALL):
        return f"no index has a wheel of {package} for this platform"
    if any(versions.matches(requested, release.version) and not release.wheels for release in releases):
        return f"{package} {requested} has no wheel for this platform"
    for sibling in block.framework.packages:
        if choose(source.releases(sibling, block.indexes), requested, block.framework.oldest, pre=True):
            remedy = "`pre: true`" if sibling == package else f"`package: {sibling}`, or an index that has it"
            return f"no index has a wheel of {package} {requested}; try {remedy}"
    names = [release.version for release in choose(releases, ">=0", "0", block.pre)]
    listing = ", ".join(names[-4:] if versions.is_range(requested) else versions.nearest(requested, names))
    raise BadInput(f"{package} has no release {requested}", f"The nearest releases are {listing or 'none'}.")
