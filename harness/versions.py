"""Versions as people type them: `1.20`, `4.8.0`, `>=1.19,<1.22`, `latest` and `all`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

LATEST = "latest"
ALL = "all"
INSTALLED = "installed"
"""This stands for the version of an `interpreter` block that names none."""


@lru_cache(maxsize=4096)
def parse(text: str) -> Version | None:
    """Parse a version, or return None if the text is not one."""
    try:
        return Version(text)
    except InvalidVersion:
        return None


def sort_key(text: str | None) -> Version:
    """Return a key that sorts releases from old to new, with anything that is not a version last."""
    return parse(text or "") or Version("99!0")


def is_range(typed: str) -> bool:
    """Return whether `typed` may stand for several releases."""
    return typed == ALL or typed.startswith(("<", ">", "=", "!", "~"))


def is_valid(typed: str) -> bool:
    """Return whether `typed` is a version, a range, `latest` or `all`."""
    if typed in (LATEST, ALL):
        return True
    if not is_range(typed):
        return parse(typed.removesuffix(".*").removesuffix(".x")) is not None
    try:
        SpecifierSet(typed)
    except InvalidSpecifier:
        return False
    return True


def is_open_below(typed: str) -> bool:
    """Return whether a range has no lower bound."""
    return typed == ALL or all(bound.operator in ("<", "<=", "!=") for bound in SpecifierSet(typed))


def matches(typed: str, version: str) -> bool:
    """Return whether `typed` stands for `version`. The caller resolves `latest`."""
    if typed in (ALL, version):
        return True
    actual = parse(version)
    if actual is None:
        return False
    if is_range(typed):
        return _in_range(SpecifierSet(typed), actual)
    wanted = parse(typed.removesuffix(".*").removesuffix(".x"))
    if wanted is None:
        return False
    if str(wanted) != wanted.base_version:
        return wanted == actual
    return (*actual.release, 0, 0)[: len(wanted.release)] == wanted.release


def _in_range(bounds: SpecifierSet, actual: Version) -> bool:
    # OpenCV's fourth number counts builds of one release, so `<=4.8.0` takes in 4.8.0.76.
    without_build = Version(".".join(map(str, actual.release[:3]))) if len(actual.release) > 3 else actual
    return all(
        bound.contains(actual if bound.version.count(".") > 2 else without_build, prereleases=True)
        for bound in bounds
    )


def nearest(typed: str, versions: Iterable[str]) -> list[str]:
    """Return the two releases on each side of where `typed` would stand."""
    ordered = sorted(versions, key=sort_key)
    place = sum(sort_key(version) < sort_key(typed) for version in ordered)
    return ordered[max(0, place - 2) : place + 2]
