"""Starts a real Dask scheduler and workers on loopback. Each worker has a cache of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

# A worker that preloads this code stands in for a machine of another kind.
OTHER_CPU = """
import harness.envs.hardware as hardware
def dask_setup(worker):
    hardware.describe_cpu = lambda *_: {"cpu": "Other CPU", "cpu_features": ["avx2"]}
"""


class Fleet:
    """A running scheduler, to which workers can be added. Close it to end all its processes."""

    def __init__(self, folder, tls=()):
        """Start the scheduler. `tls` lists the TLS options for both `dask scheduler` and `dask worker`."""
        self.folder, self.workers, self._started = Path(folder), [], []
        self._tls = list(map(str, tls))
        self.folder.mkdir(exist_ok=True)
        found = self.folder / "scheduler.json"
        options = ["--port", "0", "--scheduler-file", found, *(["--protocol", "tls"] if tls else [])]
        self.scheduler = self._start("scheduler", options, {})
        self.address = self._wait(lambda: json.loads(found.read_bytes())["address"])

    def add_workers(self, *names, nanny=False, **variables):
        """Start workers, and wait until they join. One whose name starts with "other" reports another CPU."""
        for name in names:
            cache = {"INFERMATRIX_CACHE": str(self.folder / name)}
            options = [self.address, "--nthreads", "1", "--name", name, "--local-directory", self.folder]
            options += ["--preload", OTHER_CPU] if name.startswith("other") else []
            options += [] if nanny else ["--no-nanny"]
            self.workers.append(self._start("worker", options, {**cache, **variables}))
        self._wait(lambda: self._log().count("Starting worker compute stream") >= len(self.workers))

    def cache_of(self, name):
        return self.folder / name / "infermatrix-1"

    def close(self):
        for process in self._started:
            # Killing the process group also ends the worker that a nanny started.
            if process.poll() is None:
                os.killpg(process.pid, 9)
            process.wait()

    def _log(self):
        return (self.folder / "log.txt").read_text()

    def _start(self, role, options, variables):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / "log.txt").open("a") as log:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    f"distributed.cli.dask_{role}",
                    *map(str, options),
                    *local,
                    *self._tls,
                ],
                env={**os.environ, **variables},
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def _wait(self, found):
        for _ in range(2400):
            with suppress(OSError, ValueError):
                if value := found():
                    return value
            time.sleep(0.05)
        self.close()
        raise TimeoutError(self._log())
