"""Choosing the backend: this machine, or the Dask cluster that `scheduler` names."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from harness.api.arguments import StrPath
from harness.api.progress import current_progress
from harness.envs.cache import Cache
from harness.errors import BadInput
from harness.worker.blas import import_numpy

if TYPE_CHECKING:
    from harness.execution.base import Backend


@dataclass(frozen=True)
class BackendOptions:
    """The scheduler's address and the TLS files. With none of them, cells run on this machine."""

    scheduler: str | None = None
    tls_ca_file: StrPath | None = None
    tls_cert: StrPath | None = None
    tls_key: StrPath | None = None

    def __post_init__(self) -> None:
        if not self.scheduler and (self.tls_ca_file or self.tls_cert or self.tls_key):
            raise BadInput("TLS files are given without a scheduler", "Add --scheduler tls://HOST:PORT.")

    def open(self, cache: Cache) -> AbstractContextManager[Backend]:
        """Open the backend. Dask is imported only for a fleet."""
        import_numpy()
        from harness.execution.base import open_backend
        from harness.execution.local import LocalBackend

        if not self.scheduler:
            return open_backend(LocalBackend, cache, current_progress())
        from harness.execution.dask.backend import DaskBackend
        from harness.execution.dask.connection import Address

        files = (
            os.fspath(each) if each else None for each in (self.tls_ca_file, self.tls_cert, self.tls_key)
        )
        return open_backend(partial(DaskBackend, Address(self.scheduler, *files)), cache, current_progress())
