"""Releases of a package, their wheels, and the indexes that they come from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True)
class Indexes:
    """The places to look for wheels. The URLs may hold credentials, so they are never stored or shown."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    first_index_wins: bool = False
    """If True, a package comes only from the first index that has it, as in uv. pip uses them all."""
    certificate: str | None = None
    trusted_hosts: tuple[str, ...] = ()

    def overlaid_with(self, other: Indexes) -> Indexes:
        """Return these indexes combined with `other`, which are a matrix's own.

        If `other` sets `index_url` or `no_index`, the inherited extra indexes and links are dropped.
        """
        replaces = other.index_url is not None or other.no_index
        return replace(
            self,
            index_url=other.index_url or self.index_url,
            extra_index_urls=other.extra_index_urls + (() if replaces else self.extra_index_urls),
            find_links=other.find_links + (() if replaces else self.find_links),
            no_index=other.no_index or (self.no_index and not replaces and not other.extra_index_urls),
            first_index_wins=self.first_index_wins and not other.extra_index_urls,
        )


@dataclass(frozen=True)
class Wheel:
    """One wheel file of a release."""

    filename: str
    identity: str
    """A value that changes when the content does: a hash, or a local file's size and time."""
    uploaded: datetime | None = None
    requires_python: str | None = None
    local_path: str | None = None


@dataclass(frozen=True)
class Release:
    """One version of a package, with its wheels."""

    package: str
    version: str
    wheels: tuple[Wheel, ...]
    yanked: bool = False


class ReleaseSource(Protocol):
    """Lists the releases of packages."""

    def releases(self, package: str, indexes: Indexes, holding: str | None = None) -> list[Release]:
        """Return the package's releases, oldest first, or raise Unavailable.

        A cached list is good enough if it contains the version `holding`.
        """
