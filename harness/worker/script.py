"""The adapter for a user's own pipeline. It runs in any framework's environment."""

from __future__ import annotations

import contextlib
import glob
import os
import resource
from typing import Any, Dict

from .adapter import Adapter, SetupError, Tensors, setup_errors, unverified
from .user_code import load_function, script_outputs

DEVICE_FILES = ("/dev/nvidia", "/dev/dri/", "/dev/dxg", "/dev/accel", "/dev/kfd")
PRECISIONS = ("f32", "tf32", "f16", "bf16", "int8")


class _Inputs(Dict[str, Any]):
    """Reports a missing input as a mistake in the case, so that no release is blamed for it."""

    def __missing__(self, name: str) -> Any:
        raise SetupError(
            f"the script asks for the input {name!r}, and the case gives {', '.join(self) or 'none'}"
        )


class Script(Adapter):
    """Calls the user's function with the device and the config, and runs the callable that it returns."""

    def load(self) -> None:
        self.child_faults = _child_faults()
        with setup_errors(self.job["framework_module"]):
            self.pipeline = load_function(self.model_path, self.job["function"])(
                self.device, dict(self.settings)
            )
        if not callable(self.pipeline):
            raise SetupError(
                f"{self.job['function']} must return a callable, and returned {self.pipeline!r:.40}"
            )

    def infer(self, inputs: Tensors) -> Tensors:
        with setup_errors(self.job["framework_module"]):
            outputs = script_outputs(self.pipeline(_Inputs(inputs)), self.output_names)
        if not outputs:
            raise SetupError("the script's callable returned no outputs; return a dict of arrays")
        return outputs

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        declared = getattr(self.pipeline, "precision", None)
        return {
            "placement": "full"
            if self.device == "cpu"
            else "unproved"
            if self._may_have_used_device()
            else "none",
            "flags": [unverified(key, value) for key, value in self.settings.items()],
            "keeps_dtypes": False,
            "precision": declared if declared in PRECISIONS else "f32",
            "knows_precision": declared in PRECISIONS,
        }

    def _may_have_used_device(self) -> bool:
        """Return False only if this process has no accelerator open and has started no other process."""
        if self.device == "auto" or _child_faults() != self.child_faults:
            return True
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
        opened = [os.path.realpath(link) for link in glob.glob("/proc/self/fd/*")]
        return not opened or any(path.startswith(DEVICE_FILES) for path in opened)


def _child_faults() -> int:
    """Return the page faults of finished child processes, a count that grows whenever one ends."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


ADAPTER = Script
