"""An image built from the user's Dockerfile, with their index and certificates at hand."""

from __future__ import annotations

import re
from contextlib import ExitStack
from pathlib import Path
from stat import S_ISDIR
from string import Template

from harness.domain.packages import Indexes
from harness.domain.plan import DockerfileImage
from harness.envs.docker.engine import is_remote
from harness.envs.docker.images import Image, Workshop, proxy_variables
from harness.envs.docker.streams import Event
from harness.envs.index_settings import without_credentials
from harness.hashing import hash_values

DOCKERFILE, CERTIFICATES = ".infermatrix.Dockerfile", ".infermatrix-ca.crt"
CERTIFICATES_INSIDE = "/etc/infermatrix-ca.crt"
CERTIFICATE_VARIABLES = (
    "PIP_CERT",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
# These change with every run, and would have the image built again each time.
NEVER_SENT = ("results", ".nox", ".venv")
FROM_LINE = re.compile(r"(?im)^[ \t]*FROM[ \t]+(?:--\S+[ \t]+)*(\S+).*$")


def dockerfile_image(source: DockerfileImage, shop: Workshop) -> Image:
    text, arguments = source.path.read_text(encoding="utf-8-sig", errors="replace"), dict(source.arguments)
    files = _context_files(source.path.parent, text)
    statuses = {name: (source.path.parent / name).lstat() for name in files}
    stamps = {
        name: (each.st_size, each.st_mtime_ns) for name, each in statuses.items() if not S_ISDIR(each.st_mode)
    }

    def name() -> str:
        key = hash_values(text, arguments, stamps, _base_ids(text, arguments, shop))
        return f"{source.path.name}-{arguments['VERSION']}-{key[:12]}"

    before = name()
    tag, details = shop.cached(before, lambda tag: _build(tag, source, text, files, shop))
    # The first build may have pulled a base, which is part of the name from now on.
    if (after := name()) != before:
        tag, details = shop.cached(after, lambda new: _tag_again(details, new, shop))
    return Image(tag, details)


def _context_files(folder: Path, text: str) -> list[str]:
    from docker.utils import exclude_paths

    if not re.search(r"(?im)^\s*(COPY|ADD)\s+(?!--from)", text):
        return []
    ignore_file = folder / ".dockerignore"
    lines = ignore_file.read_text(encoding="utf-8-sig").splitlines() if ignore_file.is_file() else []
    patterns = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    return sorted(exclude_paths(str(folder), [*NEVER_SENT, *patterns]))


def _base_ids(text: str, arguments: dict[str, str], shop: Workshop) -> list[str | None]:
    defaults = dict(re.findall(r"""(?im)^\s*ARG\s+(\w+)=["']?([^\s"']*)""", text))
    names = [Template(name).safe_substitute({**defaults, **arguments}) for name in FROM_LINE.findall(text)]
    images = [
        shop.dock.engine.find_image(name) for name in names if re.fullmatch(r"[a-z0-9][\w./:@-]*", name)
    ]
    return [image["Id"] if image else None for image in images]


def _tag_again(details: Event, tag: str, shop: Workshop) -> Event:
    with shop.dock.engine.calling("name an image"):
        shop.dock.engine.api.tag(details["Id"], *tag.split(":"))
    return details


def _build(tag: str, source: DockerfileImage, text: str, files: list[str], shop: Workshop) -> Event:
    from docker.utils import create_archive

    with ExitStack() as stack:
        settings = _index_arguments(source.indexes, stack)
        extra_files, added = [], []
        if (certificate := source.indexes.certificate) and Path(certificate).is_file():
            extra_files.append((CERTIFICATES, Path(certificate).read_text(encoding="utf-8", errors="ignore")))
            added.append(f"COPY {CERTIFICATES} {CERTIFICATES_INSIDE}")
            settings |= dict.fromkeys(CERTIFICATE_VARIABLES, CERTIFICATES_INSIDE)
        # An ARG is a variable for each RUN of its stage, and is gone when the image runs.
        added += [f"ARG {name}" for name in settings if not name.lower().endswith("_proxy")]
        extra_files.append((DOCKERFILE, FROM_LINE.sub(lambda line: "\n".join([line[0], *added]), text)))
        context = create_archive(str(source.path.parent), files, extra_files=extra_files)
        stack.callback(context.close)
        label = f"{source.path.name} for {dict(source.arguments)['VERSION']}"
        arguments = {**settings, **dict(source.arguments)}
        return shop.build(tag, label, arguments, {}, fileobj=context, dockerfile=DOCKERFILE)


def _index_arguments(indexes: Indexes, stack: ExitStack) -> dict[str, str]:
    """Folders on this machine are left out, since the build can't see them."""
    from harness.envs.docker.relay import relayed

    def reachable(url: str) -> str:
        if url == without_credentials(url) or is_remote():
            return without_credentials(url)
        return stack.enter_context(relayed(url, indexes.certificate))

    def listed(*urls: str | None) -> str:
        return " ".join(reachable(url) for url in urls if url and url.startswith("http"))

    main, extras = listed(indexes.index_url), listed(*indexes.extra_index_urls)
    arguments = {
        **dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), main),
        **dict.fromkeys(("PIP_EXTRA_INDEX_URL", "UV_INDEX"), extras),
        "PIP_FIND_LINKS": listed(*indexes.find_links),
        "PIP_TRUSTED_HOST": " ".join(indexes.trusted_hosts),
    }
    if proxies := proxy_variables():
        direct = proxies.get("no_proxy") or proxies.get("NO_PROXY")
        arguments |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (direct, "127.0.0.1"))))
    return {name: value for name, value in arguments.items() if value}
