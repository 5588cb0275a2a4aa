"""The client's connection to a Dask scheduler. No call waits for ever on something that has gone."""

from __future__ import annotations

import asyncio
import logging
import os
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from harness.errors import Aborted, BadInput, Location, Unavailable

CONNECT_S, POLL_S, ANSWER_S = 10, 1.0, 60.0


@dataclass(frozen=True)
class Address:
    """A scheduler's address and TLS files. The files may also come from Dask's own configuration."""

    scheduler: str
    ca_file: str | None = None
    cert: str | None = None
    key: str | None = None


class WorkerLost(Exception):
    """A worker died or left while it had a task of ours."""


class Connection:
    """A Dask client whose calls raise Aborted once the scheduler is lost."""

    def __init__(self, address: Address, check: Callable[[], None]) -> None:
        """Connect. `check` is called while waiting, and raises if the run is stopping."""
        self._name = address.scheduler
        self._check = check
        self._client = _connect(address)

    def threads(self) -> dict[str, int]:
        """Return each worker's number of threads, by its address."""
        with self._reaching():
            return dict(self._client.sync(self._client.scheduler.ncores, callback_timeout=ANSWER_S))

    def versions(self) -> dict[str, dict[str, Any]]:
        """Return the versions of Python and Dask's packages on the client, the scheduler and each worker."""
        with self._reaching():
            found = self._client.get_versions()
        sides = {"the client": found["client"], "the scheduler": found["scheduler"]}
        sides |= {f"the worker {address}": each for address, each in found["workers"].items()}
        return {name: each.get("packages", {}) for name, each in sides.items()}

    def ask(self, workers: list[str], function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call a function on workers, outside the task queue. A worker that fails gives its exception."""
        with self._reaching():
            run = self._client.run
            return dict(
                run(function, *arguments, workers=workers, on_error="return", callback_timeout=ANSWER_S)
            )

    def ask_scheduler(self, function: Callable[[], Any]) -> Any:
        """Call a function on the scheduler, and return its result or its exception."""
        try:
            return self._client.run_on_scheduler(function)
        except Exception as error:
            return error

    def call(self, worker: str, function: Callable[[Any], Any], argument: Any) -> Any:
        """Run a function as a task on one worker. Raise WorkerLost or Aborted."""
        from distributed import KilledWorker

        with self._reaching():
            key = f"infermatrix-{uuid.uuid4().hex}"
            future = self._client.submit(function, argument, key=key, workers=[worker], pure=False)
            try:
                while True:
                    with suppress(TimeoutError, asyncio.TimeoutError):
                        return future.result(timeout=POLL_S)
                    self._check()
                    if worker not in self.threads():
                        raise WorkerLost
            except KilledWorker:
                raise WorkerLost from None
            finally:
                future.release()

    def close(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=CONNECT_S)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        lost = Aborted(f"the scheduler at {self._name} was lost")
        if self._client.status != "running":
            raise lost
        try:
            yield
        except (OSError, CancelledError, asyncio.TimeoutError, asyncio.CancelledError):
            raise lost from None
        except Exception:
            if self._client.status != "running":
                raise lost from None
            raise


def _connect(address: Address) -> Any:
    where = Location("--scheduler")
    try:
        import dask.config
        from distributed import Client, Security
    except ImportError:
        raise BadInput(
            "a fleet needs Dask", "Install it with: pip install 'infermatrix[fleet]'", where
        ) from None
    # What goes wrong is told in our own words, once.
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(("distributed", "tornado", "asyncio")):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module="distributed")
    dask.config.set({"distributed.comm.timeouts.connect": f"{CONNECT_S}s"})
    files = {"tls_ca_file": address.ca_file, "tls_client_cert": address.cert, "tls_client_key": address.key}
    given: dict[str, Any] = {name: path for name, path in files.items() if path}
    if (
        given
        and not address.scheduler.startswith(("tls://", "wss://"))
        and not os.path.isfile(address.scheduler)
    ):
        raise BadInput(
            "TLS files are given, and this address is not encrypted", "Start it with tls://.", where
        )
    target = {"scheduler_file" if os.path.isfile(address.scheduler) else "address": address.scheduler}
    try:
        security = Security(require_encryption=True, **given) if given else None  # type: ignore[no-untyped-call]
        return Client(**target, security=security, timeout=CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, asyncio.TimeoutError) as error:
        cause = error.__cause__ or error
        raise Unavailable(f"can't reach the scheduler at {address.scheduler}: {cause}") from None
    except (ValueError, TypeError, RuntimeError, AssertionError) as error:
        hint = "Write it as tcp://HOST:8786; or as tls://HOST:8786, with the three --tls options."
        raise BadInput(f"can't use {address.scheduler}: {error}", hint, where) from None
