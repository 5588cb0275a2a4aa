"""What a cell needs of a worker, and the questions that a worker answers about itself."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from typing import Any

import harness
from harness.domain.plan import Cell, ContainerSpec, EnvironmentSpec, Hardware, InterpreterSpec
from harness.domain.results import HostInfo
from harness.envs.cache import Cache
from harness.envs.docker.engine import Engine, is_remote
from harness.envs.hardware import absence, describe_host
from harness.errors import BadInput, Unavailable
from harness.files import code_fingerprint, hash_files
from harness.frameworks import FRAMEWORKS

PROBE_BYTES = 1 << 20
NANNY_VARIABLES = {"PYTHONHASHSEED": "6640"}


@dataclass(frozen=True)
class Requirements:
    """What a worker must have to run a cell."""

    hardware: Hardware = "cpu"
    card: int | None = None
    engine: bool = False
    interpreter: str | None = None
    framework: tuple[str, str] | None = None
    """The framework's name and the hash of its plugin. A worker needs that plugin, and a cache that works."""

    @classmethod
    def of_environment(
        cls, spec: EnvironmentSpec, hardware: Hardware = "cpu", card: int | None = None
    ) -> Requirements:
        interpreter = spec.path if isinstance(spec, InterpreterSpec) else None
        name = getattr(spec, "framework", None)
        framework = (name, _plugin_hash(name)) if name else None
        return cls(hardware, card, isinstance(spec, ContainerSpec), interpreter, framework)

    @classmethod
    def of(cls, cell: Cell) -> Requirements:
        device = FRAMEWORKS[cell.framework].device(cell.device)
        return cls.of_environment(cell.environment, device.hardware, device.card)


@dataclass(frozen=True)
class Refusal:
    """The reason that a worker can't serve a cell."""

    reason: str
    is_fault: bool = False
    """Whether something is wrong with the worker. Lacking a device or an interpreter is not a fault."""


@cache
def _plugin_hash(name: str) -> str:
    """Hash the code of a framework's plugin. The code of a built-in one is covered by `own_version`."""
    return "" if name in FRAMEWORKS.built_in else hash_files(sorted(FRAMEWORKS[name].folder.rglob("*.py")))


def own_version() -> str:
    """Return our version with a hash of the code, since two checkouts can differ under one number."""
    return f"{harness.__version__} ({code_fingerprint()[:8]})"


async def describe(dask_worker: Any) -> tuple[HostInfo, str, bool]:
    """On a worker, return its machine, its name in Dask, and whether a nanny would restart it."""
    if dask_worker.nanny:
        _undo_nanny()
    return await asyncio.to_thread(describe_host), str(dask_worker.name), bool(dask_worker.nanny)


async def refusal(requirements: Requirements, hosts: dict[str, HostInfo], dask_worker: Any) -> Refusal | None:
    """On a worker, say which requirement it does not meet, or return None. `hosts` is keyed by address."""
    if requirements.framework and (fault := await asyncio.to_thread(_fault, *requirements.framework)):
        return Refusal(fault, is_fault=True)
    reason = await asyncio.to_thread(_lack, requirements, hosts[dask_worker.address])
    return Refusal(reason) if reason else None


def _fault(framework: str, plugin_hash: str) -> str | None:
    remedy = "(install the client's version of it there, and restart the worker)"
    try:
        if framework not in FRAMEWORKS:
            return f"the plugin for the framework '{framework}' is not installed {remedy}"
        if _plugin_hash(framework) != plugin_hash:
            return f"the plugin for the framework '{framework}' differs from the client's {remedy}"
        root = Cache().root
    except BadInput as error:
        return error.cause
    try:
        with tempfile.TemporaryFile(dir=root) as file:
            file.write(bytes(PROBE_BYTES))
    except OSError as error:
        return f"can't write the cache at {root.parent}: {error.strerror}"
    return None


def _lack(requirements: Requirements, host: HostInfo) -> str | None:
    if requirements.interpreter and shutil.which(requirements.interpreter) is None:
        return f"there is no interpreter at {requirements.interpreter}"
    if not (requirements.engine and is_remote()) and (
        reason := absence(requirements.hardware, host, requirements.card)
    ):
        return reason
    try:
        _ = requirements.engine and Engine(Cache()).version
    except Unavailable as error:
        return error.cause
    return None


def _undo_nanny() -> None:
    """Undo the nanny's limit of one thread for each library, because the thread count changes verdicts."""
    import dask.config

    for name, value in {**NANNY_VARIABLES, **dask.config.get("distributed.nanny.pre-spawn-environ")}.items():
        if os.environ.get(name) == str(value):
            del os.environ[name]
