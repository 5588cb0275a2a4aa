"""The client's connection to a Dask scheduler. No call waits for ever on something that has gone."""

from __future__ import annotations

import asyncio
import concurrent.futures
import logging
import math
import os
import threading
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from harness.errors import Aborted, BadInput, Location, Unavailable

CONNECT_S, POLL_S, ANSWER_S = 10, 1.0, 60.0
FROZEN_S = 20.0
"""A worker that sends the scheduler no heartbeat for this long is frozen. A busy worker still sends them."""


@dataclass(frozen=True)
class Address:
    """A scheduler's address and TLS files. The files may also come from Dask's own configuration."""

    scheduler: str
    ca_file: str | None = None
    cert: str | None = None
    key: str | None = None


class WorkerLost(Exception):
    """A worker died, left or froze while it had a request of ours. The text says which."""

    def __init__(self, event: str = "was lost") -> None:
        super().__init__(event)


class WorkerFrozen(WorkerLost):
    """A worker stopped sending heartbeats. It may come back."""


class Connection:
    """A Dask client whose calls raise Aborted once the scheduler is lost."""

    def __init__(self, address: Address, check: Callable[[], None]) -> None:
        """Connect. `check` is called while waiting, and raises if the run is stopping."""
        self._name = address.scheduler
        self._check = check
        self._client = _connect(address)
        self._guard = threading.Lock()
        self._polled_at = -math.inf
        self._heartbeats: dict[str, float] = {}
        self._silences: dict[str, float] = {}

    def threads(self) -> dict[str, int]:
        """Return each worker's number of threads, by its address."""
        with self._reaching():
            return dict(self._client.sync(self._client.scheduler.ncores, callback_timeout=ANSWER_S))

    def frozen(self) -> set[str]:
        """Return the addresses of the workers that are known to be frozen."""
        return {worker for worker, silence_s in self._poll().items() if silence_s >= FROZEN_S}

    def scheduler_versions(self) -> dict[str, Any]:
        """Return the versions of Python and of Dask's packages on the scheduler."""
        with self._reaching():
            found = self._client.sync(self._client.scheduler.versions, callback_timeout=ANSWER_S)
        return dict(found.get("packages", {}))

    def worker_versions(self, workers: list[str]) -> dict[str, Any]:
        """Return the versions of Python and of Dask's packages on each worker, or else its exception."""
        broadcast = self._client.scheduler.broadcast
        found = self._from_each(
            workers, lambda worker: broadcast(msg={"op": "versions"}, workers=[worker], on_error="ignore")
        )
        return {
            worker: each if isinstance(each, Exception) else each.get("packages", {})
            for worker, each in found.items()
        }

    def ask(self, workers: list[str], function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call a function on workers, outside the task queue. A worker that fails gives its exception."""
        run = self._client.run
        return self._from_each(
            workers,
            lambda worker: run(function, *arguments, workers=[worker], on_error="return", asynchronous=True),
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
                return self._result(future, worker, math.inf, self._check)
            except KilledWorker:
                raise WorkerLost from None
            finally:
                future.release()

    def close(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=CONNECT_S)

    def _poll(self) -> dict[str, float]:
        """Return for how many seconds each of the scheduler's workers has been seen to send no heartbeat."""
        with self._guard, self._reaching():
            if time.monotonic() - self._polled_at >= POLL_S / 2:
                beats = self._client.run_on_scheduler(_last_heartbeats, callback_timeout=ANSWER_S)
                # A long gap between polls may be a pause of this client or of the scheduler.
                watched_s = min(time.monotonic() - self._polled_at, 2 * POLL_S)
                self._silences = {
                    worker: self._silences[worker] + watched_s if self._heartbeats.get(worker) == beat else 0
                    for worker, beat in beats.items()
                }
                self._heartbeats, self._polled_at = beats, time.monotonic()
            return self._silences

    def _from_each(self, workers: list[str], send: Callable[[str], Awaitable[Any]]) -> dict[str, Any]:
        """Send each worker a request of its own, so that a frozen one does not hold up the others."""

        async def answer_of(worker: str) -> Any:
            answer = (await send(worker)).get(worker, WorkerLost())
            return WorkerLost("can't be reached") if isinstance(answer, OSError) else answer

        answers: dict[str, Any] = {}
        with self._reaching():
            loop, deadline = self._client.loop.asyncio_loop, time.monotonic() + ANSWER_S
            futures = {each: asyncio.run_coroutine_threadsafe(answer_of(each), loop) for each in workers}
            for worker, future in futures.items():
                try:
                    # A run that is stopping still has to ask its workers to clean up.
                    answers[worker] = self._result(future, worker, deadline, lambda: None)
                except (WorkerLost, Unavailable) as error:
                    answers[worker] = error
                    future.cancel()
        return answers

    def _result(self, future: Any, worker: str, deadline: float, check: Callable[[], None]) -> Any:
        """Wait for a worker's answer for as long as it lives, or until `deadline`."""
        while True:
            with suppress(TimeoutError, asyncio.TimeoutError, concurrent.futures.TimeoutError):
                return future.result(timeout=POLL_S)
            check()
            if worker not in self._poll():
                raise WorkerLost
            if worker in self.frozen():
                raise WorkerFrozen(f"has not answered for {FROZEN_S:g} s")
            if time.monotonic() > deadline:
                raise Unavailable(f"it did not answer a question within {ANSWER_S:g} s")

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


def _last_heartbeats(dask_scheduler: Any) -> dict[str, float]:
    return {address: worker.last_seen for address, worker in dask_scheduler.workers.items()}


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
