"""Run cells in a Python that the user already has."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping

from harness.domain.plan import InterpreterSpec
from harness.envs.base import Environment, release_held
from harness.envs.local_transport import LocalTransport
from harness.envs.processes import Processes
from harness.envs.transport import WorkerInfo
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS


class Interpreter(Environment):
    """An existing interpreter that holds the framework. Nothing is installed into it."""

    kind = "interpreter"

    def __init__(self, spec: InterpreterSpec, processes: Processes) -> None:
        self._spec = spec
        self._processes = processes
        self._framework = FRAMEWORKS[spec.framework]
        self.label = f"{spec.framework} in {spec.path}"

    def prepare(self) -> None:
        if shutil.which(self._spec.path) is None:
            raise Unavailable(f"there is no interpreter at {self._spec.path}")

    def transport(self, variables: Mapping[str, str]) -> LocalTransport:
        # PYTHONPATH and LD_LIBRARY_PATH stay, since a source build is found through them.
        inherited = dict(os.environ)
        for name in filter(inherited.get, ("PYTHONPATH", "LD_LIBRARY_PATH")):
            inherited[name] = os.pathsep.join(map(os.path.abspath, inherited[name].split(os.pathsep)))
        merged = {**inherited, **self._framework.variables, **variables}
        return LocalTransport(self._spec.path, self._framework.adapter, merged, self._processes)

    def release_in(self, info: WorkerInfo) -> tuple[str, str]:
        return release_held(info, self._framework, self._spec.version, self._spec.path)
