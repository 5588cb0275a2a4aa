"""Find the versions for which an image such as `vendor/runtime:{version}-gpu` exists."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from harness import versions
from harness.envs.docker.engine import Engine
from harness.errors import Unavailable

if TYPE_CHECKING:
    import requests

TIMEOUT_S = (5.0, 30.0)
MAX_PAGES = 50


def local_versions(template: str, engine: Engine) -> list[str]:
    """Return the versions of the image that the engine already has."""
    with suppress(Unavailable), engine.calling("list images"):
        names = [name for image in engine.api.images() for name in image.get("RepoTags") or ()]
        return _versions_in(names, template)
    return []


def registry_versions(template: str) -> list[str] | None:
    """Return the versions of the image that its registry lists, or None if it can't be asked.

    The engine has no call for this, so the registry's own API is used.
    """
    import docker.errors
    import docker.utils
    import requests

    repository = docker.utils.parse_repository_tag(template)[0]
    if "{version}" in repository:
        return None
    with suppress(
        requests.RequestException, docker.errors.DockerException, ValueError, LookupError, TypeError
    ):
        return _versions_in((f"{repository}:{tag}" for tag in _tags(repository)), template)
    return None


def _versions_in(names: Iterable[str], template: str) -> list[str]:
    # An engine may or may not put the default registry before a name.
    bare = re.sub(r"^(docker\.io/(library/)?|localhost/)", "", template)
    first, *rest = map(re.escape, bare.split("{version}"))
    pattern = rf"(?:docker\.io/(?:library/)?|localhost/)?{first}(\d[\w.]*)" + r"(?:\1)".join(rest)
    found = (match[1] for name in names if (match := re.fullmatch(pattern, name)))
    return [version for version in found if versions.parse(version)]


def _tags(repository: str) -> list[str]:
    import docker.auth
    import requests

    registry, path = docker.auth.resolve_repository_name(repository)
    login = docker.auth.load_config().resolve_authconfig(registry) or {}
    user, password = (login.get(key) or login.get(key.title()) for key in ("username", "password"))
    host = registry
    if registry == docker.auth.INDEX_NAME:
        host, path = f"index.{registry}", path if "/" in path else f"library/{path}"
    # Like the engine, this uses plain HTTP only for a registry on this machine.
    scheme = "http" if re.fullmatch(r"(localhost|127\.[\d.]+)(:\d+)?", host) else "https"
    url: str | None = f"{scheme}://{host}/v2/{path}/tags/list"
    tags: list[str] = []
    with requests.Session() as session:
        for _ in range(MAX_PAGES):
            if url is None:
                break
            response = _get(session, url, (user, password) if user and password else None)
            tags += response.json()["tags"] or []
            url = urljoin(url, response.links["next"]["url"]) if "next" in response.links else None
    return tags


def _get(session: requests.Session, url: str, login: tuple[str, str] | None) -> requests.Response:
    """Fetch a registry URL, and if it is refused, retry with the password or the token that the refusal asks
    for.
    """
    response = session.get(url, timeout=TIMEOUT_S)
    challenge = response.headers.get("WWW-Authenticate", "")
    if response.status_code == 401 and challenge.lower().startswith("bearer"):
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        grant = session.get(terms.pop("realm"), params=terms, auth=login, timeout=TIMEOUT_S).json()
        token = grant.get("token") or grant["access_token"]
        response = session.get(url, headers={"Authorization": f"Bearer {token}"}, timeout=TIMEOUT_S)
    elif response.status_code == 401 and login:
        response = session.get(url, auth=login, timeout=TIMEOUT_S)
    response.raise_for_status()
    return response
