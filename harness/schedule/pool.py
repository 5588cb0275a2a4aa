"""The workers of one environment: one import for each set of variables, reused from job to job."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness.domain.outcome import Job, Outcome
from harness.envs.client import Hello, Worker
from harness.envs.processes import Processes
from harness.envs.site import Site
from harness.errors import Unavailable
from harness.worker.protocol import SECOND_INPUT_STAGES


class WorkerPool:
    def __init__(
        self, site: Callable[[Mapping[str, str]], Site], scratch: Path, processes: Processes
    ) -> None:
        self._site = site
        self._scratch = scratch
        self._processes = processes
        self._guard = threading.Lock()
        self._idle: dict[object, list[Worker]] = {}
        self._proved: Hello | None = None

    def hello(self) -> Hello:
        with self._worker({}, fork_safe=True) as worker:
            self._proved = worker.hello
            return worker.hello

    def run(self, job: Job, fork_safe: bool = True) -> Outcome:
        # A variable set after the import can be ignored without a word, so each set gets its own.
        with self._worker(job.settings.get("env", {}), fork_safe) as worker:
            outcome = worker.run(job)
            if outcome.failure is not None and outcome.failure.stage in SECOND_INPUT_STAGES:
                # We made that input up, so no release is blamed for it.
                outcome.discard()
                outcome = worker.run(replace(job, second_inputs=None))
            return outcome

    def rest(self) -> None:
        """End the idle workers. The pool starts others when it is next used."""
        with self._guard:
            idle, self._idle = self._idle, {}
        for workers in idle.values():
            for worker in workers:
                worker.close()

    def _check_same_build(self, hello: Hello, variables: Mapping[str, str]) -> None:
        if variables and self._proved is not None and hello.module_file != self._proved.module_file:
            raise Unavailable(
                f"with this `env`, {hello.module_file} ({hello.build}) is imported in its place"
            )

    @contextmanager
    def _worker(self, variables: Mapping[str, str], fork_safe: bool) -> Iterator[Worker]:
        key = (frozenset(variables.items()), fork_safe)
        with self._guard:
            worker = self._idle[key].pop() if self._idle.get(key) else None
        if worker is None:
            # Idle workers would use up a container's memory limit, and the next cell would be blamed.
            self.rest()
            worker = Worker(self._site(variables), self._scratch, self._processes, fork_safe)
        try:
            self._check_same_build(worker.hello, variables)
            yield worker
        finally:
            with self._guard:
                self._idle.setdefault(key, []).append(worker)
