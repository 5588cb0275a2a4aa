"""Start a sandboxed container, run commands in it, and copy files in and out as tar archives."""

from __future__ import annotations

import platform
import select
import shutil
import socket
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from harness.domain.plan import Sandbox
from harness.envs.docker.devices import REMEDIES, Passthrough, passthroughs
from harness.envs.docker.engine import HOST_LABEL, RUN_LOCK_LABEL, Engine
from harness.envs.processes import Processes
from harness.errors import Unavailable

SHARED_MEMORY = "1g"
ANSWER_S = 30.0
"""A container that can't run `echo` in this time is unresponsive."""


@dataclass(frozen=True)
class ContainerContext:
    """The engine, the process registry and the scratch folder that all containers of a run share."""

    engine: Engine
    processes: Processes
    scratch: Path
    dead_ends: dict[str, tuple[float, str, str]] = field(default_factory=dict)
    """For each registry or repository that gave no image: when to try it again, the cause and the log."""


class SocketChannel:
    """The stdin and stdout of a process in a container.

    The engine puts a header before each write of the worker's, but never splits the worker's ready mark.
    """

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
        """Return the process's exit status. As in `subprocess`, a negative one is a signal."""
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
    """A running container that is idle until a command is executed in it.

    Its main process waits on a stdin that this process holds open. If this process dies, the container
    therefore ends and removes itself.
    """

    def __init__(
        self,
        context: ContainerContext,
        image: str,
        sandbox: Sandbox,
        passthrough: Passthrough,
        groups: Sequence[str] = (),
    ) -> None:
        self._context = context
        self.memory_bytes = sandbox.memory_bytes
        self._stdin: SocketChannel | None = None
        engine = self._engine = context.engine
        context.processes.check()
        with engine.calling("create a container"):
            settings = engine.api.create_host_config(
                auto_remove=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                network_mode="bridge" if sandbox.network else "none",
                mem_limit=sandbox.memory_bytes,
                memswap_limit=sandbox.memory_bytes,
                shm_size=SHARED_MEMORY,
                devices=[f"{node}:{node}:rw" for node in passthrough.nodes],
                group_add=list(groups),
                **passthrough.options,
            )
            self.id: str = engine.api.create_container(
                image,
                entrypoint=["sh", "-c", "read -r line"],
                command=["infermatrix"],
                stdin_open=True,
                labels={HOST_LABEL: platform.node(), RUN_LOCK_LABEL: str(context.scratch / "lock")},
                healthcheck={"Test": ["NONE"]},
                host_config=settings,
                use_config_proxy=sandbox.network,
            )["Id"]
        context.processes.on_stop.append(self.close)
        try:
            with engine.calling("start a container"):
                self._stdin = SocketChannel(
                    engine.api.attach_socket(self.id, {"stdin": 1, "stdout": 1, "stream": 1})
                )
                engine.api.start(self.id)
            context.processes.check()
        except BaseException:
            self.close()
            raise

    def status(self) -> str:
        """Return the engine's word for the container's state, such as "running" or "paused"."""
        import docker.errors

        with self._engine.calling("look at a container"), suppress(docker.errors.NotFound):
            if self.id:
                return str(self._engine.api.inspect_container(self.id)["State"]["Status"])
        return "removed"

    def health(self) -> Literal["well", "frozen", "stopped"]:
        """Find out whether the container can still run a command. Raise Unavailable if the engine is gone.

        The engine may report a dying or a frozen container as running, so its word is not enough.
        """
        with suppress(Unavailable), closing(self.start(["echo", "alive"], {})) as channel:
            received = b""
            while b"alive" not in received:
                if not select.select([channel], [], [], ANSWER_S)[0]:
                    return "frozen"
                if not (chunk := channel.receive()):
                    break
                received += chunk
            else:
                return "well"
        return "frozen" if self.status() == "paused" else "stopped"

    def ask(self, command: Sequence[str]) -> str:
        """Run a command and return what it prints, or an empty string if it fails."""
        quietly = ["sh", "-c", 'answer=$("$@" 2>/dev/null) && echo "$answer"', "sh", *command]
        with self._engine.calling("run a command in a container"):
            execution = self._engine.api.exec_create(self.id, quietly, stderr=False)
            return str(self._engine.api.exec_start(execution).decode(errors="replace")).strip()

    def start(self, command: Sequence[str], variables: Mapping[str, str]) -> SocketChannel:
        """Start a command, and return a channel to its stdin and stdout."""
        with self._engine.calling("start a worker"):
            execution = self._engine.api.exec_create(
                self.id, list(command), stdin=True, environment=dict(variables)
            )
            return SocketChannel(
                self._engine.api.exec_start(execution, socket=True), self._engine, execution["Id"]
            )

    def put(self, members: Mapping[str, Path | None]) -> None:
        """Copy files into the container.

        `members` maps paths there to local files, or to None for a folder.
        """
        with (
            packed(members, self._context.scratch) as archive,
            self._engine.calling("copy files into a container"),
        ):
            self._engine.api.put_archive(self.id, "/", archive)

    def get(self, path: str, folder: Path) -> None:
        """Copy the files of the container's folder `path` into the local `folder`."""
        with self._engine.calling("copy files out of a container"):
            unpack_files(self._engine.api.get_archive(self.id, path)[0], folder)

    def close(self) -> None:
        if self.id:
            identity, self.id = self.id, ""
            self._engine.remove_container(identity)
            if self._stdin is not None:
                self._stdin.close()


def open_container(context: ContainerContext, image: str, sandbox: Sandbox) -> Container:
    """Start a container with the sandbox's device, trying each way to pass the device in turn."""
    faults = []
    for passthrough in passthroughs(sandbox.hardware, sandbox.card, context.engine.is_podman):
        try:
            return _with_device(context, image, sandbox, passthrough)
        except Unavailable as error:
            if sandbox.hardware == "cpu":
                raise
            faults.append(error.cause)
    cause = f"a container can't be given this device ({faults[0]}). {REMEDIES[sandbox.hardware]}"
    raise Unavailable(cause, "\n".join(faults[1:]))


def _with_device(
    context: ContainerContext, image: str, sandbox: Sandbox, passthrough: Passthrough
) -> Container:
    container = Container(context, image, sandbox, passthrough)
    if passthrough.probe and not container.ask(["sh", "-c", f"({passthrough.probe}) && echo yes"]):
        container.close()
        raise Unavailable("the engine ignored the request for it")
    if not passthrough.nodes:
        return container
    # Group ids belong to the engine's machine, which may be remote, so they are read inside the container.
    owners = container.ask(["find", *passthrough.nodes, "-type", "c", "-exec", "stat", "-c", "%g", "{}", "+"])
    groups = sorted(set(owners.split()) - {"0"})
    if not groups:
        return container
    container.close()
    return Container(context, image, sandbox, passthrough, groups)


@contextmanager
def packed(members: Mapping[str, Path | None], scratch: Path) -> Iterator[IO[bytes]]:
    """Yield a tar archive of files that every user can read and none can write.

    A member of None is a folder that every user can write to.
    """
    with tempfile.TemporaryFile(dir=scratch) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            parents = {str(parent) for name in members for parent in PurePosixPath(name).parents}
            for name in sorted({*parents, *members} - {"."}):
                _add(archive, name, members.get(name), is_writable=name in members)
        file.seek(0)
        yield file


def _add(archive: tarfile.TarFile, name: str, content: Path | None, is_writable: bool) -> None:
    entry = tarfile.TarInfo(name)
    if content is None:
        entry.type, entry.mode = tarfile.DIRTYPE, 0o777 if is_writable else 0o555
        archive.addfile(entry)
        return
    entry.mode, entry.size = 0o444, content.stat().st_size
    with content.open("rb") as file:
        archive.addfile(entry, file)


def unpack_files(chunks: Iterable[bytes], folder: Path) -> None:
    """Extract only the top-level regular files of a tar stream, so that it can't plant a link or write
    elsewhere.
    """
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
