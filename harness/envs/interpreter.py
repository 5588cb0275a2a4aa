"""An interpreter that already holds the framework. Nothing is installed into it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping

from harness import versions
from harness.domain.plan import InterpreterSpec
from harness.envs.client import Hello, Launch
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS


class Interpreter:
    kind = "interpreter"

    def __init__(self, spec: InterpreterSpec) -> None:
        self._spec = spec
        self._framework = FRAMEWORKS[spec.framework]
        self.label = f"{spec.framework} in {spec.path}"

    def prepare(self) -> None:
        if shutil.which(self._spec.path) is None:
            raise Unavailable(f"there is no interpreter at {self._spec.path}")

    def rebuild(self) -> bool:
        return False

    def launch(self, variables: Mapping[str, str]) -> Launch:
        # PYTHONPATH and LD_LIBRARY_PATH stay, since a source build is found through them.
        inherited = dict(os.environ)
        for name in filter(inherited.get, ("PYTHONPATH", "LD_LIBRARY_PATH")):
            inherited[name] = os.pathsep.join(map(os.path.abspath, inherited[name].split(os.pathsep)))
        merged = {**inherited, **self._framework.variables, **variables}
        return Launch(self._spec.path, self._framework.adapter, merged)

    def release_in(self, hello: Hello) -> tuple[str, str]:
        # The module is the witness: one on PYTHONPATH shadows whatever pip installed.
        number = re.match(r"\d+(\.\d+)*", hello.build)
        package, version = self._framework.packages[0], number[0] if number else hello.build
        for name in self._framework.packages:
            if name in hello.packages and versions.matches(version, hello.packages[name]):
                package, version = name, hello.packages[name]
        if self._spec.version is not None and not versions.matches(self._spec.version, version):
            raise Unavailable(f"{self._spec.path} holds {package} {version}, not {self._spec.version}")
        return package, version

    def resolved_as_of(self) -> str | None:
        return None

    def close(self) -> None:
        pass
