"""Run one model on many releases and devices of inference frameworks, and see where it is wrong.

    run = infermatrix.run("model.onnx", framework="onnxruntime", version=["1.18.1", "1.20"], timing=False)
    print(run.ok, run.to_dataframe())

Keywords follow the options of the `infermatrix` command, and attributes follow its JSON. Nothing is printed:
what is going on is logged to the `infermatrix` logger. The names in `__all__` are the whole public API.
"""

import importlib
from typing import TYPE_CHECKING

from harness import __version__
from harness.errors import Aborted, BadInput, Unavailable

__all__ = [
    "Aborted",
    "BadInput",
    "Bisection",
    "CellResult",
    "Diagnosis",
    "Diff",
    "DryRun",
    "Run",
    "Unavailable",
    "__version__",
    "bisect",
    "diagnose",
    "diff",
    "load_run",
    "run",
]

if TYPE_CHECKING:
    from harness.api.changes import diff
    from harness.api.investigating import bisect, diagnose
    from harness.api.results import DryRun, Run
    from harness.api.running import run
    from harness.api.stored import load_run
    from harness.domain.changes import Diff
    from harness.domain.investigation import Bisection, Diagnosis
    from harness.domain.results import CellResult
else:
    # Each name is imported at first use, so that a plugin can import this package at no cost.
    _MODULES = {
        "diff": "harness.api.changes",
        "bisect": "harness.api.investigating",
        "diagnose": "harness.api.investigating",
        "DryRun": "harness.api.results",
        "Run": "harness.api.results",
        "run": "harness.api.running",
        "load_run": "harness.api.stored",
        "Diff": "harness.domain.changes",
        "Bisection": "harness.domain.investigation",
        "Diagnosis": "harness.domain.investigation",
        "CellResult": "harness.domain.results",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'infermatrix' has no attribute '{name}'")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
