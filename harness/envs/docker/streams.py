"""Following a pull or a build, which report as streams of events."""

from __future__ import annotations

import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from harness.envs.docker.container import ContainerContext
from harness.envs.index_settings import without_credentials
from harness.errors import Unavailable

Say = Callable[[str], None]
Event = dict[str, Any]
LOG_LINES = 60


def pull(docker_context: ContainerContext, reference: str, say: Say, afresh: bool) -> Event:
    """The image, pulled if the engine lacks it; or, with `afresh`, if it came from a registry at all."""
    if (image := docker_context.engine.find_image(reference)) is None:
        return _pull(docker_context, reference, say)
    repository = re.sub(r":[^:/]+$", "", reference)
    is_pulled = any(each.partition("@")[0].endswith(repository) for each in image.get("RepoDigests") or ())
    if afresh and is_pulled and "sha256:" not in reference:
        try:
            return _pull(docker_context, reference, say)
        except Unavailable:
            say(f"{reference} could not be pulled again, so the copy here is used")
    return image


def _pull(docker_context: ContainerContext, reference: str, say: Say) -> Event:
    say(f"pulling {reference}")
    layers: dict[str, bool] = {}
    try:
        for event in _events(
            docker_context,
            "pull it",
            lambda: docker_context.engine.api.pull(reference, stream=True, decode=True),
        ):
            status = event.get("status", "")
            if "error" in event:
                raise Unavailable(without_credentials(event["error"]))
            if status in ("Pulling fs layer", "Already exists", "Pull complete"):
                layers[event["id"]] = status != "Pulling fs layer"
            if status == "Pull complete":
                say(f"pulling {reference}: {sum(layers.values())} of {len(layers)} layers")
    except Unavailable as error:
        cure = "Check its name, and `docker login` or `docker load` it."
        raise Unavailable(
            f"the image {reference} is not here, and can't be pulled. {cure}", error.cause
        ) from None
    return _made(docker_context, reference)


def build(docker_context: ContainerContext, tag: str, label: str, say: Say, **options: Any) -> Event:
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
    return _made(docker_context, tag)


def _made(docker_context: ContainerContext, reference: str) -> Event:
    if (image := docker_context.engine.find_image(reference)) is None:
        raise Unavailable(f"the container engine stopped before it had made {reference}. Run it again.")
    return image


def _events(
    docker_context: ContainerContext, purpose: str, start: Callable[[], Iterable[Event]]
) -> Iterator[Event]:
    """Read by a thread that nothing waits for: a build can be silent for long, and Ctrl-C must work."""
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
