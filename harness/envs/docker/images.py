"""Pull, build and cache images, and report the progress of each pull and build."""

from __future__ import annotations

import os
import queue
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.envs.cache import Cache
from harness.envs.docker.container import ContainerContext
from harness.envs.docker.engine import REPOSITORY
from harness.envs.index_settings import without_credentials
from harness.envs.installer import Installer
from harness.errors import Unavailable
from harness.files import lock
from harness.log import LOG, log_duration

# The engine keeps these build arguments, and no others, out of an image's history.
PROXY_VARIABLES = re.compile(r"(https?|ftp|no)_proxy", re.IGNORECASE)

Say = Callable[[str], None]
Event = dict[str, Any]
LOG_LINES = 60

PULL_REMEDY = "Check its name, and `docker login` or `docker load` it."
# An engine reports a failed pull only as text. These are the words of Go's network errors, and of registries.
UNREACHABLE = re.compile(
    r"dial tcp|proxyconnect|no such host|Client\.Timeout|handshake timeout|deadline exceeded|x509:"
    r"|pinging container registry|/v2/\"?: "
)
NO_REPOSITORY = re.compile(r"repository does not exist|name unknown|no basic auth credentials")
RETRY_AFTER_S = 120.0
"""A registry that could not be reached, or a repository that it lacks, is left alone for this long."""


@dataclass(frozen=True)
class Image:
    """An image and the engine's details of it. `python` is its interpreter, if that is known."""

    reference: str
    details: Event
    python: str | None = None

    @property
    def variables(self) -> dict[str, str]:
        return dict(entry.partition("=")[::2] for entry in self.details["Config"].get("Env") or ())

    @property
    def id(self) -> str:
        return str(self.details["Id"])

    @property
    def digest(self) -> str:
        """The registry's digest, by which the image can be pulled again, or else the engine's own id."""
        return str(next(iter(self.details.get("RepoDigests") or ()), self.id)).rpartition("@")[2]

    @property
    def labels(self) -> dict[str, str]:
        return self.details["Config"].get("Labels") or {}


@dataclass(frozen=True)
class BuildContext:
    """What all image builds of a run share.

    With `pulls_afresh`, an image that was pulled before is pulled again.
    """

    docker_context: ContainerContext
    cache: Cache
    installer: Installer
    say: Say
    pulls_afresh: bool = False

    def cached(self, name: str, make: Callable[[str], Event]) -> tuple[str, Event]:
        """Return the tag and the details of the image `name`, calling `make` if it does not exist.

        Two runs that need it build it once.
        """
        engine = self.docker_context.engine
        tag = f"{REPOSITORY}-{engine.cache_id}:" + re.sub(r"[^A-Za-z0-9_.-]", "_", name)[-128:].lstrip(".-")
        with lock(self.cache.locks / f"{tag}.build", while_waiting=self.docker_context.processes.check):
            if details := engine.find_image(tag):
                LOG.info("reused the image %s", tag)
                return tag, details
            with log_duration("made the image %s", tag):
                return tag, make(tag)

    def build(
        self, tag: str, label: str, arguments: Mapping[str, str], labels: Mapping[str, str], **options: Any
    ) -> Event:
        """Build an image with the user's proxy settings, and return its details."""
        self.say(f"building {label}")
        return build(
            self.docker_context,
            tag,
            label,
            self.say,
            buildargs={**proxy_variables(), **arguments},
            labels=dict(labels),
            # A proxy or a private index may be reachable only from the host's own network.
            network_mode="host",
            **options,
        )


def proxy_variables() -> dict[str, str]:
    """Return the proxy settings among this process's environment variables."""
    return {name: value for name, value in os.environ.items() if PROXY_VARIABLES.fullmatch(name)}


def pull(docker_context: ContainerContext, reference: str, say: Say, afresh: bool) -> Event:
    """Return the details of an image, pulling it if the engine lacks it.

    With `afresh`, an image that came from a registry is pulled again.
    """
    if (image := docker_context.engine.find_image(reference)) is None:
        return _pull(docker_context, reference, say)
    repository = re.sub(r":[^:/]+$", "", reference)
    is_pulled = any(each.partition("@")[0].endswith(repository) for each in image.get("RepoDigests") or ())
    if afresh and is_pulled and "sha256:" not in reference:
        try:
            return _pull(docker_context, reference, say)
        except Unavailable:
            say(f"{reference} could not be pulled again, so the copy here is used")
    LOG.info("reused the image %s", reference)
    return image


def _pull(docker_context: ContainerContext, reference: str, say: Say) -> Event:
    """Pull an image, unless a recent pull showed that nothing can be had from its registry or repository."""
    import docker.auth
    import docker.utils

    repository, dead_ends = docker.utils.parse_repository_tag(reference)[0], docker_context.dead_ends
    with docker_context.engine.calling(f"pull {reference}"):
        registry = docker.auth.resolve_repository_name(repository)[0]
    missing = f"the image {reference} is not here, and can't be pulled"
    for source in (registry, repository):
        until, cause, log = dead_ends.get(source, (0.0, "", ""))
        if time.monotonic() < until:
            raise Unavailable(f"{missing}{cause}. {PULL_REMEDY}", log)
    try:
        _download(docker_context, reference, say)
    except Unavailable as error:
        until, cause = time.monotonic() + RETRY_AFTER_S, ""
        if UNREACHABLE.search(error.cause):
            cause = f", because {registry} can't be reached"
            dead_ends[registry] = until, cause, error.cause
        elif NO_REPOSITORY.search(error.cause):
            dead_ends[repository] = until, cause, error.cause
        raise Unavailable(f"{missing}{cause}. {PULL_REMEDY}", error.cause) from None
    return _details_of(docker_context, reference)


def _download(docker_context: ContainerContext, reference: str, say: Say) -> None:
    say(f"pulling {reference}")
    started = time.monotonic()
    layers: dict[str, bool] = {}
    for event in _events(
        docker_context, "pull it", lambda: docker_context.engine.api.pull(reference, stream=True, decode=True)
    ):
        status = event.get("status", "")
        if "error" in event:
            raise Unavailable(without_credentials(event["error"]))
        if status in ("Pulling fs layer", "Already exists", "Pull complete"):
            layers[event["id"]] = status != "Pulling fs layer"
        if status == "Pull complete":
            say(f"pulling {reference}: {sum(layers.values())} of {len(layers)} layers")
    LOG.info("pulled the image %s in %.2f s", reference, time.monotonic() - started)


def build(docker_context: ContainerContext, tag: str, label: str, say: Say, **options: Any) -> Event:
    """Build an image and return its details, or raise Unavailable with the end of the build's log."""

    def start() -> Iterable[Event]:
        events: Iterable[Event] = docker_context.engine.api.build(
            tag=tag, custom_context=True, rm=True, forcerm=True, decode=True, **options
        )
        return events

    lines: list[str] = []
    for event in _events(docker_context, f"build {label}", start):
        lines += without_credentials(event.get("stream", "")).splitlines()
        if event.get("stream", "").upper().startswith("STEP"):
            say(f"building {label}: {lines[-1][:80]}")
        if "error" in event:
            cause = f"{label} could not be built: {without_credentials(event['error'])}"
            raise Unavailable(cause, "\n".join(lines[-LOG_LINES:]))
    return _details_of(docker_context, tag)


def _details_of(docker_context: ContainerContext, reference: str) -> Event:
    if (image := docker_context.engine.find_image(reference)) is None:
        raise Unavailable(f"the container engine stopped before it had made {reference}. Run it again.")
    return image


def _events(
    docker_context: ContainerContext, purpose: str, start: Callable[[], Iterable[Event]]
) -> Iterator[Event]:
    """Yield the events of a pull or a build.

    A daemon thread reads them, so that Ctrl-C works while a build is silent.
    """
    events: queue.SimpleQueue[Event | Exception | None] = queue.SimpleQueue()

    def read() -> None:
        try:
            with docker_context.engine.calling(purpose):
                for event in start():
                    events.put(event)
        except Exception as error:
            events.put(error)
        events.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        docker_context.processes.check()
        with suppress(queue.Empty):
            event = events.get(timeout=0.1)
            if event is None:
                return
            if isinstance(event, Exception):
                raise event
            yield event
