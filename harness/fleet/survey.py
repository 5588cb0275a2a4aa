"""What a worker says of itself. These functions run there."""

from __future__ import annotations

import asyncio
import os
import shutil
from dataclasses import dataclass
from typing import Any

import harness
from harness.domain.plan import Cell, ContainerSpec, EnvironmentSpec, Hardware, InterpreterSpec
from harness.domain.results import HostInfo
from harness.envs.cache import Cache
from harness.envs.docker.engine import Engine, is_remote
from harness.envs.hardware import absence, describe_host
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.schedule.keys import code_fingerprint

NANNYS_OWN = {"PYTHONHASHSEED": "6640"}


@dataclass(frozen=True)
class Need:
    """What a worker must have to serve a cell."""

    hardware: Hardware = "cpu"
    card: int | None = None
    engine: bool = False
    interpreter: str | None = None

    @classmethod
    def of_environment(
        cls, spec: EnvironmentSpec, hardware: Hardware = "cpu", card: int | None = None
    ) -> Need:
        interpreter = spec.path if isinstance(spec, InterpreterSpec) else None
        return cls(hardware, card, isinstance(spec, ContainerSpec), interpreter)

    @classmethod
    def of(cls, cell: Cell) -> Need:
        device = FRAMEWORKS[cell.framework].device(cell.device)
        return cls.of_environment(cell.environment, device.hardware, device.card)


def own_version() -> str:
    """With a hash of the code, since two checkouts can differ under one number."""
    return f"{harness.__version__} ({code_fingerprint()[:8]})"


async def describe(dask_worker: Any) -> tuple[HostInfo, bool]:
    """And whether it has a nanny, which would start it again."""
    if dask_worker.nanny:
        _undo_nanny()
    return await asyncio.to_thread(describe_host), bool(dask_worker.nanny)


async def why_not(need: Need, host: HostInfo) -> str | None:
    return await asyncio.to_thread(_why_not, need, host)


def _why_not(need: Need, host: HostInfo) -> str | None:
    if need.interpreter and shutil.which(need.interpreter) is None:
        return f"there is no interpreter at {need.interpreter}"
    if not (need.engine and is_remote()) and (reason := absence(need.hardware, host, need.card)):
        return reason
    try:
        _ = need.engine and Engine(Cache()).version
    except Unavailable as error:
        return error.cause
    return None


def _undo_nanny() -> None:
    """Dask's nanny holds libraries to one thread, and the number of threads changes verdicts."""
    import dask.config

    for name, value in {**NANNYS_OWN, **dask.config.get("distributed.nanny.pre-spawn-environ")}.items():
        if os.environ.get(name) == str(value):
            del os.environ[name]
