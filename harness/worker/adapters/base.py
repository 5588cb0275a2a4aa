"""What every adapter does: load, infer, and say where it ran."""

from __future__ import annotations

import abc
import contextlib
import functools
import gc
import re
import sys
from typing import Any, Callable, Dict, Iterator

from .. import protocol

Tensors = Dict[str, Any]


class Unsupported(Exception):
    """This release lacks a format, an operator or a flag."""

    def __init__(self, lack: str, message: str) -> None:
        super().__init__(message)
        self.lack = lack


class NotToBlame(Exception):
    """It failed before the release under test had a say."""


class DeviceMissing(NotToBlame):
    """The framework finds no such device on this machine, or was built without it."""


class Adapter(abc.ABC):
    module: Any

    def __init__(self, job: dict[str, Any], enter_stage: Callable[[str], None]) -> None:
        self.job = job
        self.device: str = job["device"]
        self.settings: dict[str, Any] = job["settings"]
        self.output_names: list[str] = job["outputs"]
        self.enter_stage = enter_stage

    @classmethod
    def version(cls) -> str:
        return str(cls.module.__version__)

    @classmethod  # noqa: B027
    def prime(cls) -> None:
        """Before forking: set up what every job would, if that starts no thread and opens no device."""

    @abc.abstractmethod
    def load(self) -> None: ...

    @abc.abstractmethod
    def infer(self, inputs: Tensors) -> Tensors:
        """Run once, and return the outputs in host memory."""

    def bare_call(self, inputs: Tensors) -> Callable[[], object]:
        """One inference with as little of ours in it as can be, for timing."""
        return functools.partial(self.infer, inputs)

    @abc.abstractmethod
    def observe(self, inputs: Tensors) -> dict[str, Any]:
        """After a run: placement, precision, threads and flags, as the framework reports them."""

    def unload(self) -> None:
        # Leave the framework's import-time objects out of it: scanning them copies every forked page.
        vars(self).clear()
        gc.collect(1)


@contextlib.contextmanager
def blaming_the_setup(framework: str) -> Iterator[None]:
    """For the user's code, which may need packages, files or a network that it was not given."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith(framework + "."):
            raise
        raise NotToBlame(f"{error}. Add its package to the case's `requirements`") from error
    except (NameError, SystemExit) as error:
        raise NotToBlame(f"the case's own code ended with {type(error).__name__}: {error}") from error
    except FileNotFoundError as error:
        raise NotToBlame(f"{error}. A container has only what the case lists under `files`") from error
    except Exception as error:
        if {"ConnectionError", "URLError", "gaierror"} & {kind.__name__ for kind in type(error).__mro__}:
            raise NotToBlame(f"{error}. A container reaches the network only with `network: true`") from error
        raise


def read_back(key: str, requested: Any, actual: Any, took_effect: bool | None = None) -> dict[str, Any]:
    took_effect = requested == actual if took_effect is None else took_effect
    state = "applied" if took_effect else "ignored"
    return {"key": key, "requested": requested, "actual": actual, "state": state}


def unverified(key: str, requested: Any) -> dict[str, Any]:
    return {"key": key, "requested": requested, "state": "unverified"}


def own_log() -> str:
    """What this job has printed so far. Some frameworks admit a fallback nowhere else."""
    sys.stdout.flush()
    sys.stderr.flush()
    with open(protocol.LOG, encoding="utf-8", errors="replace") as file:
        return file.read()


def version_tuple(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])
