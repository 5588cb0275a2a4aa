"""From a version as typed to the releases that it stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness import versions
from harness.domain.packages import Release, ReleaseSource
from harness.domain.plan import EnvironmentSpec, InterpreterSpec, NoEnvironment, VirtualEnvSpec
from harness.errors import BadInput, Unavailable, suggest
from harness.matrix.blocks import Block

NO_CONTAINERS = "this version of infermatrix can't run cells in containers"


@dataclass(frozen=True)
class Resolved:
    package: str
    version: str | None
    environment: EnvironmentSpec
    is_latest: bool = False


def resolve(block: Block, requested: str, device_name: str, source: ReleaseSource) -> list[Resolved]:
    framework = block.framework
    device = framework.device(device_name)
    package = block.package or device.package or framework.packages[0]
    if block.needs_container:
        return [Resolved(package, None, NoEnvironment(NO_CONTAINERS))]
    if block.interpreter is not None:
        path = block.interpreter.replace("{version}", requested)
        claimed = None if requested in (versions.INSTALLED, versions.LATEST) else requested
        return [Resolved(package, None, InterpreterSpec(framework.name, path, claimed))]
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
            package,
            release.version,
            VirtualEnvSpec(
                framework.name,
                release,
                block.indexes,
                block.python,
                (*framework.companions(release, device), *block.requirements),
            ),
            is_latest=release in newest,
        )
        for release in chosen
    ]


def choose(releases: Sequence[Release], requested: str, oldest: str, pre: bool) -> list[Release]:
    """A yanked release or a pre-release is taken only when it is named, or nothing else fits its name."""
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
    """A release that exists, without a wheel here, is unavailable. One that never did is bad input."""
    if not releases and package not in block.framework.packages:
        raise BadInput(f"no index has a package '{package}'", suggest(package, block.framework.packages))
    if not releases or requested in (versions.LATEST, versions.ALL):
        return f"no index has a wheel of {package} for this platform"
    if any(versions.matches(requested, release.version) and not release.wheels for release in releases):
        return f"{package} {requested} has no wheel for this platform"
    for sibling in block.framework.packages:
        if choose(source.releases(sibling, block.indexes), requested, block.framework.oldest, pre=True):
            cure = "`pre: true`" if sibling == package else f"`package: {sibling}`, or an index that has it"
            return f"no index has a wheel of {package} {requested}; try {cure}"
    names = [release.version for release in choose(releases, ">=0", "0", block.pre)]
    listing = ", ".join(names[-4:] if versions.is_range(requested) else versions.nearest(requested, names))
    raise BadInput(f"{package} has no release {requested}", f"The nearest releases are {listing or 'none'}.")
