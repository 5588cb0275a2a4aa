"""Build an image from a Dockerfile, giving the build the user's package indexes and certificates.

The Dockerfile is the user's, or is a generated one that adds requirements to the user's image.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from stat import S_ISDIR

from harness.domain.packages import Indexes
from harness.domain.plan import ContainerSpec, DockerfileImage
from harness.envs.docker.dockerfile_text import images_named, reads_context, with_lines_in_each_stage
from harness.envs.docker.engine import CACHE_LABEL, is_remote
from harness.envs.docker.images import BuildContext, Event, Image, proxy_variables
from harness.envs.index_settings import without_credentials
from harness.errors import Unavailable
from harness.files import hash_values

DOCKERFILE, CERTIFICATES = ".infermatrix.Dockerfile", ".infermatrix-ca.crt"
CERTIFICATES_INSIDE = "/etc/infermatrix-ca.crt"
CERTIFICATE_VARIABLES = (
    "PIP_CERT",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
# These folders change with every run, so sending them would rebuild the image each time.
NEVER_SENT = ("results", ".nox", ".venv")
# This matches a URL with a password, a query, or a part of its path that looks like a token.
HOLDS_SECRET = re.compile(r"://[^/]*@|\?|://[^/]+.*/(?=[\w-]*\d)[\w-]{12,}(/|$)")

WHEELS = "/tmp/infermatrix-wheels"


def dockerfile_image(source: DockerfileImage, build_context: BuildContext) -> Image:
    """Return the image for a Dockerfile.

    It is rebuilt when its text, arguments, context or base images change.
    """
    text, arguments, files = _text_of(source.path), dict(source.arguments), context_of(source.path)
    statuses = {name: (source.path.parent / name).lstat() for name in files}
    stamps = {
        name: None if S_ISDIR(each.st_mode) else (each.st_size, each.st_mtime_ns, each.st_mode)
        for name, each in statuses.items()
    }

    def name() -> str:
        named = [each for each in images_named(text, arguments) if re.fullmatch(r"[a-z0-9][\w./:@-]*", each)]
        bases = [
            image and image["Id"] for image in map(build_context.docker_context.engine.find_image, named)
        ]
        key = hash_values(
            text, arguments, stamps, bases, source.release, without_credentials(repr(source.indexes))
        )
        return f"{source.path.name}-{arguments['VERSION']}-{key[:12]}"

    before = name()
    tag, details = build_context.cached(before, lambda tag: _build(tag, source, text, files, build_context))
    # The first build may have pulled a base image, whose id is part of the name from then on.
    if (after := name()) != before:
        tag, details = build_context.cached(after, lambda new: _tag_again(details, new, build_context))
    return Image(tag, details)


def _text_of(dockerfile: Path) -> str:
    return dockerfile.read_text(encoding="utf-8-sig", errors="replace")


def context_of(dockerfile: Path) -> list[str]:
    """Return the files that are sent to a Dockerfile's build, relative to its folder."""
    from docker.utils import exclude_paths

    if not reads_context(_text_of(dockerfile)):
        return []
    folder = dockerfile.parent
    ignore_file = folder / ".dockerignore"
    lines = ignore_file.read_text(encoding="utf-8-sig").splitlines() if ignore_file.is_file() else []
    patterns = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    return sorted(exclude_paths(str(folder), [*NEVER_SENT, *patterns]))


def _tag_again(details: Event, tag: str, build_context: BuildContext) -> Event:
    with build_context.docker_context.engine.calling("name an image"):
        build_context.docker_context.engine.api.tag(details["Id"], *tag.split(":"))
    return details


def _build(
    tag: str, source: DockerfileImage, text: str, files: list[str], build_context: BuildContext
) -> Event:
    from docker.utils import create_archive

    with ExitStack() as stack:
        settings = _index_arguments(source.indexes, stack)
        # A new value makes the engine run the steps again, so that `latest` gets the new release.
        settings |= {"INFERMATRIX_RELEASE": source.release} if source.release else {}
        # The label is the first step, so that `clean` also finds what a failed build leaves.
        extra_files, added = [], [f"LABEL {CACHE_LABEL}={build_context.docker_context.engine.cache_id}"]
        if (certificate := source.indexes.certificate) and Path(certificate).is_file():
            extra_files.append((CERTIFICATES, Path(certificate).read_text(encoding="utf-8", errors="ignore")))
            added.append(f"COPY {CERTIFICATES} {CERTIFICATES_INSIDE}")
            settings |= dict.fromkeys(CERTIFICATE_VARIABLES, CERTIFICATES_INSIDE)
        # An ARG is a variable for each RUN of its stage, and is gone when the image runs.
        added += [f"ARG {name}" for name in settings if not name.lower().endswith("_proxy")]
        extra_files.append((DOCKERFILE, with_lines_in_each_stage(text, added)))
        context = create_archive(str(source.path.parent), files, extra_files=extra_files)
        stack.callback(context.close)
        arguments = {**settings, **dict(source.arguments)}
        label = f"{source.path.name} for {arguments['PACKAGE']} {arguments['VERSION']}"
        try:
            return build_context.build(tag, label, arguments, {}, fileobj=context, dockerfile=DOCKERFILE)
        except Unavailable as error:
            if not (is_remote() and any(map(HOLDS_SECRET.search, _urls(source.indexes)))):
                raise
            advice = (
                "A remote engine is not given an index that needs a secret; `isolation: docker` can use it."
            )
            raise Unavailable(f"{error.cause}. {advice}", error.log) from None


def _urls(indexes: Indexes) -> list[str]:
    """Return the URLs of the remote indexes. A build can't see folders on this machine."""
    every = (indexes.index_url or "", *indexes.extra_index_urls, *indexes.find_links)
    return [url for url in every if url.startswith("http")]


def _index_arguments(indexes: Indexes, stack: ExitStack) -> dict[str, str]:
    """Return the build arguments that point pip and uv at the indexes.

    An index with a secret is reached through a local proxy.
    """
    from harness.envs.docker.index_proxy import relayed

    given = {url: url for url in _urls(indexes) if not HOLDS_SECRET.search(url)}
    for url in set(_urls(indexes)) - set(given) if not is_remote() else ():
        given[url] = stack.enter_context(relayed(url, indexes.certificate))

    def listed(*urls: str | None) -> str:
        return " ".join(given[url] for url in urls if url in given)

    arguments = {
        **dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), listed(indexes.index_url)),
        **dict.fromkeys(("PIP_EXTRA_INDEX_URL", "UV_INDEX"), listed(*indexes.extra_index_urls)),
        "PIP_FIND_LINKS": listed(*indexes.find_links),
        "PIP_TRUSTED_HOST": " ".join(indexes.trusted_hosts),
    }
    if proxies := proxy_variables():
        direct = proxies.get("no_proxy") or proxies.get("NO_PROXY")
        arguments |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (direct, "127.0.0.1"))))
    return {name: value for name, value in arguments.items() if value}


def extended_image(
    base: Image, python: Sequence[str], spec: ContainerSpec, build_context: BuildContext
) -> Image:
    """Return an image that adds the requirements in `spec` to `base`, using the base's own pip."""
    if any(without_credentials(each) != each for each in spec.requirements):
        raise Unavailable(
            "a requirement holds a password, which would stay in the image. Give its index instead."
        )
    folder = (
        build_context.docker_context.scratch
        / hash_values(base.id, spec.requirements, repr(spec.sandbox))[:16]
    )
    folder.mkdir(exist_ok=True)
    wheels = [each for each in spec.requirements if os.path.isabs(each)]
    for wheel in wheels:
        shutil.copy2(wheel, folder)
    wanted = [f"{WHEELS}/{os.path.basename(each)}" if each in wheels else each for each in spec.requirements]
    lines = [
        f"FROM {base.id}",
        "USER 0",
        *([f"COPY *.whl {WHEELS}/"] if wheels else []),
        # numpy is pinned, or pip might install a newer one than the image's framework was built for.
        "RUN "
        + json.dumps(
            [*python, "-c", "import numpy; open('/tmp/pin', 'w').write('numpy==' + numpy.__version__)"]
        ),
        "ARG PIP_BREAK_SYSTEM_PACKAGES=1",
        "RUN "
        + json.dumps([*python, "-m", "pip", "install", "--no-cache-dir", "-c", "/tmp/pin", "--", *wanted]),
        f"USER {base.details['Config'].get('User') or 0}",
    ]
    (path := folder / "requirements").write_text("\n".join(lines), encoding="utf-8")
    arguments = (("PACKAGE", spec.framework), ("VERSION", spec.version or "installed"))
    return dockerfile_image(DockerfileImage(path, arguments, spec.indexes), build_context)
