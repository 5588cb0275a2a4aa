"""Releases, and where they come from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True)
class Indexes:
    """Where to look for wheels. URLs may hold credentials, so this is never stored or shown."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    first_index_wins: bool = False
    """uv's rule: take a package only from the first index that has it. pip pools them all."""
    certificate: str | None = None
    trusted_hosts: tuple[str, ...] = ()

    def overlaid_with(self, other: Indexes) -> Indexes:
        """These indexes, with a matrix's own. Naming an index, or none, sets the inherited ones aside."""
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
    filename: str
    identity: str
    """Changes when the content does: a hash, or a local file's size and time."""
    uploaded: datetime | None = None
    requires_python: str | None = None
    local_path: str | None = None


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    wheels: tuple[Wheel, ...]
    yanked: bool = False


class ReleaseSource(Protocol):
    def releases(self, package: str, indexes: Indexes, holding: str | None = None) -> list[Release]:
        """Oldest first. A stored list will do if it has the version `holding`. Raises Unavailable."""
