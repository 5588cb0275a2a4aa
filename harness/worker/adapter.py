"""The base class of every adapter, with the exceptions and helpers that adapters share.

Adapters import this module as `infermatrix.adapter`.
"""

from __future__ import annotations

import abc
import contextlib
import functools
import gc
import re
import sys
from typing import TYPE_CHECKING, Any, Callable, Dict, Iterator

from . import protocol

if TYPE_CHECKING:
    from typing import Literal

Tensors = Dict[str, Any]
"""numpy arrays by name. An output that numpy can't hold is None."""


class Unsupported(Exception):
    """The release lacks a model format, an operator or a flag. The cell is `unsupported`."""

    def __init__(self, lack: Literal["format", "operator", "flag"], message: str) -> None:
        super().__init__(message)
        self.lack = lack


class FrameworkError(Exception):
    """The framework reported a failure without raising, as by a status. The cell is an `error`."""


class SetupError(Exception):
    """The job failed for a reason that is not the release's fault. The cell is `unavailable`."""


class DeviceMissing(SetupError):
    """The framework finds no such device on this machine, or was built without support for it."""


class Adapter(abc.ABC):
    """Runs one model in one framework.

    Each job makes one instance in a process of its own, and calls `load`, then `infer` one or more
    times, then `observe` and `unload`. Any other exception from the framework makes the cell an `error`.
    A mistake in the adapter's own code is an internal error, and no release is blamed for it.
    """

    module: Any
    """The framework's imported module."""
    value_types: tuple[str, ...] = ()
    """Which of bfloat16, sequence, map and optional it exchanges. With another, a cell is `unsupported`."""

    def __init__(self, job: dict[str, Any], enter_stage: Callable[[str], None]) -> None:
        self.job = job
        self.model_path: str = job["model"]
        self.model_format: str = job["format"]
        self.weight_paths: list[str] = job["weights"]
        self.device: str = job["device"]
        self.settings: dict[str, Any] = job["settings"]
        self.output_names: list[str] = job["outputs"]
        self.enter_stage = enter_stage

    @classmethod
    def version(cls) -> str:
        """Return the version that the framework reports."""
        return str(cls.module.__version__)

    @classmethod  # noqa: B027
    def preload(cls) -> None:
        """Do set-up that every job would repeat. A fork follows, so start no thread and open no device."""

    @abc.abstractmethod
    def load(self) -> None:
        """Load the model for `self.device`, and apply `self.settings`."""

    @abc.abstractmethod
    def infer(self, inputs: Tensors) -> Tensors:
        """Run the model once, and return its outputs in host memory."""

    def bare_call(self, inputs: Tensors) -> Callable[[], object]:
        """Return the function to time. It runs the model once, with as little other work as possible."""
        return functools.partial(self.infer, inputs)

    @abc.abstractmethod
    def observe(self, inputs: Tensors) -> dict[str, Any]:
        """Return what the framework reports about the runs so far.

        The usual keys are `placement`, `precision`, `threads` and `flags`. All are optional, and
        docs/adding-a-framework.md lists them.
        """

    def unload(self) -> None:
        """Free the model."""
        vars(self).clear()
        # A full collection would scan the framework's own objects, and so copy every forked page.
        gc.collect(1)


@contextlib.contextmanager
def setup_errors(framework: str) -> Iterator[None]:
    """Raise SetupError if the user's code lacks a package, a file or the network, or has a plain mistake.

    `framework` is the name of the framework's module. A missing submodule of it is the release's fault.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith(framework + "."):
            raise
        raise SetupError(f"{error}. Add its package to the case's `requirements`") from error
    except (NameError, SystemExit) as error:
        raise SetupError(f"the case's own code ended with {type(error).__name__}: {error}") from error
    except FileNotFoundError as error:
        raise SetupError(f"{error}. A container has only what the case lists under `files`") from error
    except Exception as error:
        if {"ConnectionError", "URLError", "gaierror"} & {kind.__name__ for kind in type(error).__mro__}:
            raise SetupError(f"{error}. A container reaches the network only with `network: true`") from error
        raise


def read_back(key: str, requested: Any, actual: Any, took_effect: bool | None = None) -> dict[str, Any]:
    """Describe a flag whose value the framework reports. By default it took effect if the two are equal."""
    took_effect = requested == actual if took_effect is None else took_effect
    state = "applied" if took_effect else "ignored"
    return {"key": key, "requested": requested, "actual": actual, "state": state}


def unverified(key: str, requested: Any) -> dict[str, Any]:
    """Describe a flag that the framework offers no way to read back."""
    return {"key": key, "requested": requested, "state": "unverified"}


def job_log() -> str:
    """Return what this job has printed so far. Some frameworks report a fallback nowhere else."""
    sys.stdout.flush()
    sys.stderr.flush()
    with open(protocol.LOG, encoding="utf-8", errors="replace") as file:
        return file.read()


def version_tuple(version: str) -> tuple[int, ...]:
    """Return the first three numbers in a version, for comparing."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])
