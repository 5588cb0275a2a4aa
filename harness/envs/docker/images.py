"""What the three routes to an image share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from harness.envs.cache import Cache
from harness.envs.docker.container import ContainerContext
from harness.envs.docker.engine import REPOSITORY
from harness.envs.docker.streams import Event, Say, build
from harness.envs.installer import Installer
from harness.files import lock

# The engine keeps these, and only these, out of an image's history.
PROXY_VARIABLES = re.compile(r"(https?|ftp|no)_proxy", re.IGNORECASE)


@dataclass(frozen=True)
class Image:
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
        """The registry's, by which it can be pulled again; or else the engine's own."""
        return str(next(iter(self.details.get("RepoDigests") or ()), self.id)).rpartition("@")[2]

    @property
    def labels(self) -> dict[str, str]:
        return self.details["Config"].get("Labels") or {}


@dataclass(frozen=True)
class BuildContext:
    """What making an image needs."""

    docker_context: ContainerContext
    cache: Cache
    installer: Installer
    say: Say
    pulls_afresh: bool = False

    def cached(self, name: str, make: Callable[[str], Event]) -> tuple[str, Event]:
        """The image for this recipe name. Two runs that need it make it once."""
        engine = self.docker_context.engine
        tag = f"{REPOSITORY}-{engine.cache_id}:" + re.sub(r"[^A-Za-z0-9_.-]", "_", name)[-128:].lstrip(".-")
        with lock(self.cache.locks / f"{tag}.build", while_waiting=self.docker_context.processes.check):
            return tag, engine.find_image(tag) or make(tag)

    def build(
        self, tag: str, label: str, arguments: Mapping[str, str], labels: Mapping[str, str], **options: Any
    ) -> Event:
        self.say(f"building {label}")
        return build(
            self.docker_context,
            tag,
            label,
            self.say,
            buildargs={**proxy_variables(), **arguments},
            labels=dict(labels),
            # A proxy or a private index may be reachable only as the machine itself reaches it.
            network_mode="host",
            **options,
        )


def proxy_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if PROXY_VARIABLES.fullmatch(name)}
