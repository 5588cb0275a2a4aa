"""Connect to Docker or Podman, and find or remove the containers and images that infermatrix made."""

from __future__ import annotations

import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.envs.cache import Cache
from harness.envs.index_settings import without_credentials
from harness.errors import Unavailable
from harness.files import hash_values, try_lock

REPOSITORY = "infermatrix"
CACHE_LABEL = "infermatrix.cache"
HOST_LABEL = "infermatrix.host"
RUN_LOCK_LABEL = "infermatrix.run-lock"
TIMEOUT_S = 120
HOW_TO_START = "Start Docker or Podman's socket, or point DOCKER_HOST at an engine."


class EngineUnreachable(Unavailable):
    """The container engine can't be used. `doctor` shows the problem and the remedy separately."""

    def __init__(self, problem: str, remedy: str, log: str = "") -> None:
        super().__init__(f"{problem}. {remedy}", log)
        self.problem = problem
        self.remedy = remedy

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.remedy, self.log)


def engine_address() -> str | None:
    """Return DOCKER_HOST or the socket of a rootless Docker or of Podman, or None to let the SDK choose.

    Those sockets are used only if there is no `docker context` and no socket in the usual place.
    """
    if os.environ.get("DOCKER_HOST") or _context_address() or os.path.exists("/var/run/docker.sock"):
        return os.environ.get("DOCKER_HOST") or None
    runtime = os.environ.get("XDG_RUNTIME_DIR", "/run")
    sockets = (f"{runtime}/docker.sock", f"{runtime}/podman/podman.sock", "/run/podman/podman.sock")
    return next((f"unix://{path}" for path in sockets if os.path.exists(path)), None)


def is_remote() -> bool:
    """Return whether the engine is reached by anything but a Unix socket."""
    return not (engine_address() or _context_address() or "unix:").startswith(("unix:", "http+unix:"))


def _context_address() -> str | None:
    """Return the address of the current `docker context`, or None for the default one."""
    import docker

    with suppress(docker.errors.DockerException):
        context = docker.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        return context.Host if context is not None and context.Name != "default" else None
    return None


class Engine:
    """A connection to the container engine, which is opened at first use."""

    def __init__(self, cache: Cache) -> None:
        self.cache_id = hash_values(platform.node(), cache.root)[:12]
        self._guard = threading.Lock()
        self._api: Any = None

    @property
    def api(self) -> Any:
        with self._guard:
            self._api = self._api or self._connect()
        return self._api

    @property
    def address(self) -> str:
        return without_credentials(engine_address() or _context_address() or "its usual socket")

    @cached_property
    def version(self) -> dict[str, Any]:
        with self.calling("report its version"):
            return dict(self.api.version())

    @cached_property
    def info(self) -> dict[str, Any]:
        with self.calling("describe itself"):
            return dict(self.api.info())

    @property
    def is_podman(self) -> bool:
        return any("podman" in part["Name"].lower() for part in self.version.get("Components") or ())

    @contextmanager
    def calling(self, purpose: str) -> Iterator[None]:
        """Turn any failure of the engine into Unavailable, so that no release is blamed.

        `purpose` completes the sentence "could not ...".
        """
        import docker.errors
        import requests
        import urllib3

        try:
            yield
        except docker.errors.APIError as error:
            cause = without_credentials(str(error.explanation or error))
            raise Unavailable(f"the container engine could not {purpose}: {cause}") from None
        except docker.errors.DockerException as error:
            raise Unavailable(f"could not {purpose}: {without_credentials(str(error))}") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError, TimeoutError):
            cause = f"the container engine at {self.address} stopped answering"
            raise EngineUnreachable(cause, "Start it, and add --resume to finish the run.") from None

    def find_image(self, reference: str) -> dict[str, Any] | None:
        """Return the details of an image, or None if the engine does not have it."""
        import docker.errors

        with self.calling(f"look for the image {reference}"), suppress(docker.errors.NotFound):
            return dict(self.api.inspect_image(reference))
        return None

    def remove_container(self, identity: str) -> None:
        with suppress(Unavailable), self.calling("remove a container"):
            self.api.remove_container(identity, force=True, v=True)

    def remove_abandoned_containers(self) -> None:
        """Remove the containers of this machine's killed runs. A run that is alive still holds its lock."""
        with self.calling("list containers"):
            ours = self.api.containers(all=True, filters={"label": f"{HOST_LABEL}={platform.node()}"})
        for container in ours:
            lock = container["Labels"].get(RUN_LOCK_LABEL)
            if lock and _is_free(Path(lock)):
                self.remove_container(container["Id"])

    def own_images(self) -> list[str]:
        """Return the tags of the images that were built for this cache.

        The name must match as well as the label, because a user's image inherits the labels of its base.
        """
        with self.calling("list images"):
            labelled = self.api.images(filters={"label": f"{CACHE_LABEL}={self.cache_id}"})
        tags = (tag for image in labelled for tag in image.get("RepoTags") or ())
        return sorted(
            {tag for tag in tags if tag.rpartition(":")[0].split("/")[-1] == f"{REPOSITORY}-{self.cache_id}"}
        )

    def remove_image(self, tag: str) -> None:
        with self.calling(f"remove the image {tag}"):
            self.api.remove_image(tag)

    def remove_unnamed_images(self) -> None:
        """Remove the untagged images that failed builds and intermediate stages left for this cache."""
        with self.calling("remove unnamed images"):
            self.api.prune_images({"dangling": True, "label": f"{CACHE_LABEL}={self.cache_id}"})

    def _connect(self) -> Any:
        import docker

        address = engine_address()
        variables = {**os.environ, **({"DOCKER_HOST": address} if address else {})}
        try:
            return docker.from_env(environment=variables, timeout=TIMEOUT_S, use_ssh_client=True).api
        except (docker.errors.DockerException, OSError, ImportError, NameError) as error:
            if "Permission" in str(error):
                remedy = "Join the docker group, or use rootless Docker or Podman."
                raise EngineUnreachable(
                    f"you may not use the container engine at {self.address}", remedy
                ) from None
            log = without_credentials(str(error))
            raise EngineUnreachable(
                f"no container engine answers at {self.address}", HOW_TO_START, log
            ) from None


def _is_free(lock: Path) -> bool:
    try:
        held = try_lock(lock) if lock.exists() else None
    except OSError:
        return False  # The lock belongs to another user's run.
    if held is not None:
        held.close()
    return held is not None or not lock.exists()
