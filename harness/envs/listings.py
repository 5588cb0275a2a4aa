"""List the files that one index or wheel folder has for a package."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from harness.domain.packages import Indexes
from harness.domain.plan import shown_address
from harness.envs.index_settings import without_credentials
from harness.errors import Unavailable

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

TIMEOUT_S = (10.0, 60.0)


class EmptyPage(Unavailable):
    """An index answered with a page that lists no files. It may lack the package, or want a login."""


@dataclass(frozen=True)
class Source:
    """A package index.

    With `is_flat`, it is a `find_links` folder or page that holds every package's files.
    """

    url: str | None
    """The default index has no URL here."""
    is_flat: bool = False

    @property
    def folder(self) -> Path | None:
        return Path(unquote(urlsplit(self.url).path)) if self.url and self.url.startswith("file:") else None

    @property
    def log_name(self) -> str:
        """The URL without anything that may be a secret: a login, a query or a token in its path."""
        if self.folder is not None:
            return str(self.folder)
        return re.sub(r"(?<=[^/]/)(?=[\w-]*\d)[\w-]{12,}(?=/|$)", "***", shown_address(str(self)))

    def __str__(self) -> str:
        return without_credentials(self.url or "the default index")


@dataclass(frozen=True)
class ListedFile:
    """One file of a listing. `identity` changes when its content does, and is usually its SHA-256 digest."""

    filename: str
    identity: str
    uploaded: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    local_path: str | None = None


def is_offline() -> bool:
    """Return whether UV_OFFLINE forbids the use of the network."""
    return os.environ.get("UV_OFFLINE", "").lower() in ("1", "true")


def local_page(source: Source, package: str) -> Path | None:
    """Return the HTML page that lists a package in an index on disk, or None if there is no such page."""
    if source.folder is None:
        return None
    page = source.folder if source.is_flat else source.folder / package
    page = page if source.is_flat or page.is_file() else page / "index.html"
    return page if page.is_file() else None


def list_files(source: Source, package: str, indexes: Indexes) -> list[ListedFile]:
    """Return the files that a source has for a package, or raise Unavailable if it can't be reached."""
    if source.folder is None:
        return [_listed(file) for file in _fetch(source, package, indexes)]
    folder = source.folder if source.is_flat else source.folder / package
    if page := local_page(source, package):
        return [_listed(file) for file in _read_page(package, page.read_bytes(), page.as_uri())]
    return [
        ListedFile(path.name, f"{path.stat().st_size}-{path.stat().st_mtime_ns}", local_path=str(path))
        for path in folder.glob("*.whl")
        if path.is_file()
    ]


def _listed(file: DistributionPackage) -> ListedFile:
    return ListedFile(
        filename=file.filename,
        identity=file.digests.get("sha256") or without_credentials(file.url),
        uploaded=file.upload_time.isoformat() if file.upload_time else None,
        requires_python=file.requires_python,
        yanked=file.is_yanked,
    )


def _read_page(package: str, html: bytes, url: str) -> list[DistributionPackage]:
    from pypi_simple import ProjectPage

    return ProjectPage.from_html(package, html, base_url=url).packages


def _files_among(links: list[DistributionPackage], source: Source, package: str) -> list[DistributionPackage]:
    """Return the links that lead to a distribution, or raise EmptyPage if none does."""
    if files := [link for link in links if link.package_type]:
        return files
    raise EmptyPage(f"{source} sent a page with no files of {package}, which may be a login page")


def _fetch(source: Source, package: str, indexes: Indexes) -> list[DistributionPackage]:
    # These are imported late, because a run whose pinned versions are all in stored listings never needs
    # them.
    import pypi_simple
    import requests
    from requests.adapters import HTTPAdapter, Retry

    url = source.url or pypi_simple.PYPI_SIMPLE_ENDPOINT
    if is_offline():
        raise Unavailable(f"can't list {package} at {source}: UV_OFFLINE is set")
    with requests.Session() as session:
        retries = Retry(total=2, backoff_factor=0.3, status_forcelist=(500, 502, 503, 504))
        session.mount(f"{urlsplit(url).scheme}://", HTTPAdapter(max_retries=retries))
        is_trusted = {urlsplit(url).hostname, urlsplit(url).netloc} & set(indexes.trusted_hosts)
        session.verify = False if is_trusted else indexes.certificate or True
        try:
            if source.is_flat:
                response = session.get(url, timeout=TIMEOUT_S)
                response.raise_for_status()
                return _files_among(_read_page(package, response.content, response.url), source, package)
            client = pypi_simple.PyPISimple(url, session=session, accept=pypi_simple.ACCEPT_JSON_PREFERRED)
            return _files_among(client.get_project_page(package, timeout=TIMEOUT_S).packages, source, package)
        except pypi_simple.NoSuchProjectError:
            return []
        except (OSError, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            # Indexes kept in object storage answer 403 for a package that they lack.
            if status == 403 and source.url in indexes.extra_index_urls:
                return []
            cause = f"HTTP {status}" if status else type(error).__name__
            raise Unavailable(f"can't list {package} at {source} ({cause})") from None
