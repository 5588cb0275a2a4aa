"""What a framework's adapter imports. docs/adding-a-framework.md shows how to write one.

An adapter runs in the worker, where infermatrix is not installed. The worker provides this module there
under the same name, so this file serves editors, type checkers and an adapter's own unit tests.
"""

from harness.worker.adapter import (
    Adapter,
    DeviceMissing,
    FrameworkError,
    SetupError,
    Tensors,
    Unsupported,
    job_log,
    read_back,
    unverified,
    version_tuple,
)

__all__ = [
    "Adapter",
    "DeviceMissing",
    "FrameworkError",
    "SetupError",
    "Tensors",
    "Unsupported",
    "job_log",
    "read_back",
    "unverified",
    "version_tuple",
]
