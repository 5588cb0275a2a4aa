"""Helpers for the adapters that run or convert a PyTorch module. Importing this module imports PyTorch.

Adapters import it as `infermatrix.torch_adapter`.
"""

from __future__ import annotations

from typing import Any

from .adapter import SetupError, setup_errors
from .torch_modules import FlatModule, as_numpy, build, in_call_order, own_precision, weights_digest

__all__ = ["as_numpy", "in_call_order", "load_module", "own_precision", "weights_digest"]


def load_module(job: dict[str, Any]) -> FlatModule:
    """Build the job's module or load its exported program, wrapped to take and return tensors in order."""
    with setup_errors("torch"):
        net = build(job["model"], job["function"], list(job["inputs"]), job["outputs"])
    if net.positional > 1 and net.program is None and not job["inputs_have_order"]:
        cause = "its inputs are not named as `forward` names them, and their file keeps no order"
        raise SetupError(f"{cause}. List them in order, as `inputs: {{NAME: FILE, ...}}`")
    return net
