"""List a package's releases from every index, and store the listings for when an index can't be reached."""

from __future__ import annotations

import json
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from packaging.tags import platform_tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from harness import versions
from harness.domain.packages import Indexes, Release, Wheel
from harness.envs.listings import EmptyPage, ListedFile, Source, list_files, local_page
from harness.errors import Unavailable
from harness.files import hash_files, hash_values, write_atomically
from harness.log import LOG, log_duration


class Catalog:
    """The source of releases for a run. It asks each index about each package at most once."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._warn = warn
        self._guard = threading.Lock()
        self._fetched: dict[tuple[Source, str], list[ListedFile] | Unavailable] = {}
        self._gathered: dict[tuple[str, Indexes, bool], list[Release]] = {}

    def releases(self, package: str, indexes: Indexes, holding: str | None = None) -> list[Release]:
        """Return the releases of a package, oldest first.

        If the stored listings already have a wheel of the version `holding`, no index is contacted.
        """
        with self._guard:
            stored = self._gather(package, indexes, fresh=False) if holding else []
            if any(release.version == holding and release.wheels for release in stored):
                return stored
            return self._gather(package, indexes, fresh=True)

    def _gather(self, package: str, indexes: Indexes, fresh: bool) -> list[Release]:
        if (package, indexes, fresh) not in self._gathered:
            files = self._files_everywhere(package, indexes, fresh)
            self._gathered[package, indexes, fresh] = [] if files is None else _as_releases(package, files)
        return self._gathered[package, indexes, fresh]

    def _files_everywhere(self, package: str, indexes: Indexes, fresh: bool) -> list[ListedFile] | None:
        """Return the package's files from all sources, or None if a stored listing is missing."""
        sources = [Source(link, is_flat=True) for link in indexes.find_links]
        if not indexes.no_index:
            sources += [Source(url) for url in (*indexes.extra_index_urls, indexes.index_url)]
        files: list[ListedFile] = []
        for source in sources:
            found = (
                self._fresh(source, package, indexes)
                if fresh or source.folder
                else self._stored(source, package)
            )
            if found is None:
                return None
            if not (fresh or source.folder):
                LOG.info("took the files of %s at %s from the stored listing", package, source.log_name)
            files += found
            if found and indexes.first_index_wins and not source.is_flat:
                break
        return files

    def _path(self, source: Source, package: str) -> Path:
        return self._folder / f"{package}-{hash_values(str(source))[:16]}.json"

    def _stored(self, source: Source, package: str) -> list[ListedFile] | None:
        try:
            return [ListedFile(**file) for file in json.loads(self._path(source, package).read_bytes())]
        except (OSError, ValueError, TypeError):
            return None

    def _fresh(self, source: Source, package: str, indexes: Indexes) -> list[ListedFile]:
        if (source, package) not in self._fetched:
            self._fetched[source, package] = self._fetch(source, package, indexes)
        found = self._fetched[source, package]
        if isinstance(found, Unavailable):
            raise found
        return found

    def _fetch(self, source: Source, package: str, indexes: Indexes) -> list[ListedFile] | Unavailable:
        """List one source and store the result.

        If it can't be reached, return its stored listing or the error.
        """
        if page := local_page(source, package):
            # Importing the HTML parser takes longer than a warm run, so a page is parsed only when it
            # changes.
            source_as_read = Source(f"{page.as_uri()}#{hash_files([page])}")
            if (files := self._stored(source_as_read, package)) is None:
                self._store(source_as_read, package, files := list_files(source, package, indexes))
            LOG.info("listed the files of %s at %s", package, source.log_name)
            return files
        try:
            with log_duration("listed the files of %s at %s", package, source.log_name):
                files = list_files(source, package, indexes)
        except Unavailable as error:
            stored = self._stored(source, package)
            if isinstance(error, EmptyPage) and not stored:
                return []
            if stored is None:
                return error
            self._warn(f"{error}. Using the list from an earlier run, so a newer release may be missed.")
            return stored
        if source.folder is None:
            self._store(source, package, files)
        return files

    def _store(self, source: Source, package: str, files: list[ListedFile]) -> None:
        write_atomically(self._path(source, package), json.dumps([vars(file) for file in files]))


def _as_releases(package: str, files: list[ListedFile]) -> list[Release]:
    """Group files into releases.

    One that has no wheel for this platform is kept, with an empty list of wheels.
    """
    platforms, wanted = {"any", *platform_tags()}, canonicalize_name(package)
    by_version: dict[str, list[ListedFile]] = defaultdict(list)
    for file in files:
        # Most files are for other platforms, and only their version is needed.
        if not platforms.isdisjoint(file.filename.removesuffix(".whl").rpartition("-")[2].lower().split(".")):
            with suppress(InvalidWheelFilename):
                name, version, _, _ = parse_wheel_filename(file.filename)
                if name == wanted:
                    by_version[str(version)].append(file)
        elif file.filename.endswith(".whl") and len(parts := file.filename.split("-")) > 4:
            other = versions.parse(parts[1])
            if other and canonicalize_name(parts[0]) == wanted:
                by_version.setdefault(str(other), [])
    return [
        Release(
            package,
            version,
            wheels=tuple(map(_as_wheel, by_version[version])),
            yanked=any(file.yanked for file in by_version[version]),
        )
        for version in sorted(by_version, key=versions.sort_key)
    ]


def _as_wheel(file: ListedFile) -> Wheel:
    uploaded = datetime.fromisoformat(file.uploaded) if file.uploaded else None
    return Wheel(file.filename, file.identity, uploaded, file.requires_python, file.local_path)
