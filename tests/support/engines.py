"""Fixtures for real container engines: the one that is running, and private ones that a test may kill."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import docker
import psutil
import pytest
from project import ROOT, require, wait_until

from harness.envs.docker.engine import engine_address

BASE = "infermatrix-test-base"
ENGINE_SCRIPT = ROOT / ".ci" / "engine"


def connect(address):
    """Return a client for the engine at this address, or None if it does not answer."""
    with suppress(docker.errors.DockerException):
        return docker.from_env(environment={**os.environ, "DOCKER_HOST": address or ""})
    return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def containers_of(client, cache):
    """List the containers of the runs that use this cache."""
    found = client.api.containers(all=True)
    return [each for each in found if str(cache) in each["Labels"].get("infermatrix.run-lock", "")]


@pytest.fixture(scope="session")
def engine():
    """Return a client for the running engine, which must have the tests' base image."""
    client = connect(engine_address())
    require(client, "a container engine")
    if not client.images.list(BASE) and not os.environ.get("CI"):
        with suppress(docker.errors.DockerException):
            client.images.pull("python", "3.11").tag(BASE)
    require(client.images.list(BASE), "a base image, which `.ci/engine base` makes")
    return client


@pytest.fixture
def contained(project, engine):
    """Return a project whose containers are built on the tests' base image."""
    project.variables["INFERMATRIX_BASE_IMAGE"] = BASE
    return project


@pytest.fixture
def short_folder():
    """Make a folder with a short path, because a socket's path is limited to about 100 bytes."""
    folder = Path(tempfile.mkdtemp())
    yield folder
    subprocess.run([ENGINE_SCRIPT, "stop", folder], check=True)


@pytest.fixture
def blind_engine(engine, project, short_folder):
    """Start a second Docker on a TCP port. Like a remote engine, it can't see the project's folder."""
    require(os.geteuid() == 0 and shutil.which("dockerd"), "root, and dockerd")
    address = f"tcp://127.0.0.1:{free_port()}"
    hide_and_start = 'mount -t tmpfs none "$1" && "$2" start "$3" "$4"'
    arguments = [project.folder, ENGINE_SCRIPT, short_folder, address]
    subprocess.run(["unshare", "--mount", "sh", "-c", hide_and_start, "sh", *arguments], check=True)
    client = connect(address)
    client.images.load(engine.images.get(BASE).save(named=True))
    client.pid = int((short_folder / "pid").read_text())

    def restart():
        # The old daemon and its containerd may linger as zombies, which dockerd takes for alive.
        for stale in (short_folder / "pid", short_folder / "exec" / "containerd" / "containerd.pid"):
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                psutil.Process(int(stale.read_text())).kill()
            stale.unlink(missing_ok=True)
        subprocess.run([ENGINE_SCRIPT, "start", short_folder, address], check=True)

    client.restart = restart
    project.variables |= {"DOCKER_HOST": address, "INFERMATRIX_BASE_IMAGE": BASE}
    return client


@pytest.fixture
def podman(engine, project, short_folder):
    """Start a private Podman service, and point the project at it."""
    require(os.geteuid() == 0 and shutil.which("podman"), "root, and Podman")
    address = f"unix://{short_folder}/podman.sock"
    places = [f"--{name}={short_folder / name}" for name in ("root", "runroot", "tmpdir")]
    # Podman's default limits are higher than some machines let even root set.
    settings = short_folder / "containers.conf"
    settings.write_text(
        '[containers]\ndefault_ulimits = []\n[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"'
    )
    command = ["podman", *places, "system", "service", "--time=0", address]
    with subprocess.Popen(command, env={**os.environ, "CONTAINERS_CONF": str(settings)}) as service:
        try:
            client = wait_until(lambda: connect(address), seconds=30)
            client.images.load(engine.images.get(BASE).save(named=True))
            project.variables |= {"DOCKER_HOST": address, "INFERMATRIX_BASE_IMAGE": BASE}
            yield client
        finally:
            service.terminate()
            # Podman keeps a monitor of each exec for five minutes after its container is gone.
            for process in psutil.process_iter(["cmdline"]):
                words = process.info["cmdline"] or [""]
                if words[0].endswith("conmon") and any(f"{short_folder}/" in word for word in words):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


@pytest.fixture
def registry(tmp_path):
    """Start an image registry on loopback, and yield its address."""
    require(shutil.which("docker-registry"), "Debian's docker-registry")
    address = f"127.0.0.1:{free_port()}"
    settings = tmp_path / "registry.yaml"
    store = {"filesystem": {"rootdirectory": str(tmp_path / "store")}}
    settings.write_text(json.dumps({"version": "0.1", "storage": store, "http": {"addr": address}}))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["docker-registry", "serve", settings], **quiet) as server:
        try:
            wait_until(lambda: _accepts(address), seconds=30)
            yield address
        finally:
            server.terminate()


def _accepts(address):
    host, port = address.split(":")
    with suppress(OSError), socket.create_connection((host, int(port))):
        return True
    return False
