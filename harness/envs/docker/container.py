"""One running container, which does nothing until it is asked."""

from __future__ import annotations

import platform
import shutil
import socket
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from harness.domain.plan import Sandbox
from harness.envs.docker.devices import CURES, Passthrough, passthroughs
from harness.envs.docker.engine import HOST_LABEL, RUN_LOCK_LABEL, Engine
from harness.envs.processes import Processes
from harness.errors import Unavailable

SHARED_MEMORY = "1g"


@dataclass(frozen=True)
class ContainerContext:
    """What every container of a run needs."""

    engine: Engine
    processes: Processes
    scratch: Path


class SocketChannel:
    """The engine frames each write of the worker's, which leaves the bell in one piece."""

    def __init__(self, stream: Any, engine: Engine | None = None, execution: str = "") -> None:
        self._stream = stream
        self._socket = getattr(stream, "_sock", stream)
        self._engine = engine
        self._execution = execution

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def receive(self) -> bytes:
        try:
            return bytes(self._socket.recv(1 << 16))
        except OSError:
            return b""

    def send(self, data: bytes) -> None:
        with suppress(OSError, ValueError):
            self._socket.sendall(data)

    def exit_status(self) -> int:
        assert self._engine is not None
        with self._engine.calling("say how the worker ended"):
            for _ in range(50):
                state = self._engine.api.exec_inspect(self._execution)
                if not state["Running"]:
                    break
                time.sleep(0.1)
        status = int(state["ExitCode"] or 0)
        return 128 - status if status > 128 else status

    def close(self) -> None:
        # Podman does not pass on the closing of stdin.
        self.send(b"\n")
        with suppress(OSError, AttributeError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError, ValueError):
            self._stream._response.close()
        self._socket.close()


class Container:
    """It waits on its stdin, which we hold, so it ends and removes itself when we die."""

    def __init__(
        self,
        docker_context: ContainerContext,
        image: str,
        sandbox: Sandbox,
        way: Passthrough,
        groups: Sequence[str] = (),
    ) -> None:
        self._dock = docker_context
        self._lifeline: SocketChannel | None = None
        engine = self._engine = docker_context.engine
        docker_context.processes.check()
        with engine.calling("create a container"):
            settings = engine.api.create_host_config(
                auto_remove=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                network_mode="bridge" if sandbox.network else "none",
                mem_limit=sandbox.memory_bytes,
                memswap_limit=sandbox.memory_bytes,
                shm_size=SHARED_MEMORY,
                devices=[f"{node}:{node}:rw" for node in way.nodes],
                group_add=list(groups),
                **way.options,
            )
            self.id: str = engine.api.create_container(
                image,
                entrypoint=["sh", "-c", "read -r line"],
                command=["infermatrix"],
                stdin_open=True,
                labels={HOST_LABEL: platform.node(), RUN_LOCK_LABEL: str(docker_context.scratch / "lock")},
                healthcheck={"Test": ["NONE"]},
                host_config=settings,
                use_config_proxy=sandbox.network,
            )["Id"]
        docker_context.processes.on_stop.append(self.close)
        try:
            with engine.calling("start a container"):
                self._lifeline = SocketChannel(
                    engine.api.attach_socket(self.id, {"stdin": 1, "stdout": 1, "stream": 1})
                )
                engine.api.start(self.id)
            docker_context.processes.check()
        except BaseException:
            self.close()
            raise

    def is_running(self) -> bool:
        import docker.errors

        with self._engine.calling("look at a container"), suppress(docker.errors.NotFound):
            return bool(self._engine.api.inspect_container(self.id)["State"]["Running"])
        return False

    def answers(self) -> bool:
        """The engine can call a dying container running. Raises Unavailable if the engine itself is gone."""
        with suppress(Unavailable):
            return self.ask(["echo", "alive"]) == "alive"
        self.is_running()
        return False

    def ask(self, command: Sequence[str]) -> str:
        """What it prints, or nothing if it fails."""
        quietly = ["sh", "-c", 'answer=$("$@" 2>/dev/null) && echo "$answer"', "sh", *command]
        with self._engine.calling("run a command in a container"):
            execution = self._engine.api.exec_create(self.id, quietly, stderr=False)
            return str(self._engine.api.exec_start(execution).decode(errors="replace")).strip()

    def start(self, command: Sequence[str], variables: Mapping[str, str]) -> SocketChannel:
        with self._engine.calling("start a worker"):
            execution = self._engine.api.exec_create(
                self.id, list(command), stdin=True, environment=dict(variables)
            )
            return SocketChannel(
                self._engine.api.exec_start(execution, socket=True), self._engine, execution["Id"]
            )

    def put(self, members: Mapping[str, Path | None]) -> None:
        with (
            packed(members, self._dock.scratch) as archive,
            self._engine.calling("copy files into a container"),
        ):
            self._engine.api.put_archive(self.id, "/", archive)

    def get(self, path: str, folder: Path) -> None:
        with self._engine.calling("copy files out of a container"):
            unpack_files(self._engine.api.get_archive(self.id, path)[0], folder)

    def close(self) -> None:
        if self.id:
            identity, self.id = self.id, ""
            self._engine.remove_container(identity)
            if self._lifeline is not None:
                self._lifeline.close()


def open_container(docker_context: ContainerContext, image: str, sandbox: Sandbox) -> Container:
    """With its device, by the first way that works."""
    faults = []
    for way in passthroughs(sandbox.hardware, sandbox.card, docker_context.engine.is_podman):
        try:
            return _with_device(docker_context, image, sandbox, way)
        except Unavailable as error:
            if sandbox.hardware == "cpu":
                raise
            faults.append(error.cause)
    cause = f"a container can't be given this device ({faults[0]}). {CURES[sandbox.hardware]}"
    raise Unavailable(cause, "\n".join(faults[1:]))


def _with_device(
    docker_context: ContainerContext, image: str, sandbox: Sandbox, way: Passthrough
) -> Container:
    container = Container(docker_context, image, sandbox, way)
    if way.proof and not container.ask(["sh", "-c", f"({way.proof}) && echo yes"]):
        container.close()
        raise Unavailable("the engine dropped the request")
    if not way.nodes:
        return container
    # The groups are numbered by the engine's machine, which may not be this one, so the container is asked.
    owners = container.ask(["find", *way.nodes, "-type", "c", "-exec", "stat", "-c", "%g", "{}", "+"])
    groups = sorted(set(owners.split()) - {"0"})
    if not groups:
        return container
    container.close()
    return Container(docker_context, image, sandbox, way, groups)


@contextmanager
def packed(members: Mapping[str, Path | None], scratch: Path) -> Iterator[IO[bytes]]:
    """Files that any user can read and none can write. None makes a folder that any user can write to."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            parents = {str(parent) for name in members for parent in PurePosixPath(name).parents}
            for name in sorted({*parents, *members} - {"."}):
                _add(archive, name, members.get(name), is_open=name in members)
        file.seek(0)
        yield file


def _add(archive: tarfile.TarFile, name: str, content: Path | None, is_open: bool) -> None:
    entry = tarfile.TarInfo(name)
    if content is None:
        entry.type, entry.mode = tarfile.DIRTYPE, 0o777 if is_open else 0o555
        archive.addfile(entry)
        return
    entry.mode, entry.size = 0o444, content.stat().st_size
    with content.open("rb") as file:
        archive.addfile(entry, file)


def unpack_files(chunks: Iterable[bytes], folder: Path) -> None:
    """Only the folder's own plain files, so that an image can't plant a link or write elsewhere."""
    with tempfile.TemporaryFile(dir=folder) as file:
        for chunk in chunks:
            file.write(chunk)
        file.seek(0)
        with tarfile.open(fileobj=file) as archive:
            for entry in archive:
                parts = PurePosixPath(entry.name).parts
                if entry.isreg() and len(parts) == 2 and parts[1] != "..":
                    source = archive.extractfile(entry)
                    assert source is not None
                    with (folder / parts[1]).open("wb") as target:
                        shutil.copyfileobj(source, target)
