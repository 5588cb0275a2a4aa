"""The shape of a framework's description."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from harness import versions
from harness.domain.model_formats import ModelFormat
from harness.domain.packages import Release
from harness.domain.plan import Hardware, Settings
from harness.domain.status import Lack
from harness.errors import BadInput, closest, suggest
from harness.frameworks import values
from harness.frameworks.settings import Passes
from harness.frameworks.smoke_models import SmokeModel

COMMON_OPTIONS: Mapping[str, values.Parser] = {"threads": values.count, "env": values.variables}
REPRO_TEMPLATE = "repro.py.j2"


@cache
def adapter_file(adapter: str) -> Path:
    """Find an adapter's file from its module's name, without importing it.

    A name with no dot is one of the worker's own adapters, such as `script`.
    """
    spec = importlib.util.find_spec(adapter if "." in adapter else f"harness.worker.{adapter}")
    if spec is None or spec.origin is None:
        raise ValueError(f"the adapter module {adapter} does not exist")
    return Path(spec.origin)


@dataclass(frozen=True)
class Device:
    target: str
    """The adapter's name for it."""
    hardware: Hardware = "cpu"
    package: str | None = None
    fork_safe: bool = True
    card: int | None = None
    """Which NVIDIA card, as in `cuda.1`."""


@dataclass(frozen=True)
class Framework:
    name: str
    adapter: str
    module: str
    packages: tuple[str, ...]
    """The distributions that hold it, the default first."""
    oldest: str
    numpy2_since: str
    formats: tuple[ModelFormat, ...]
    """Of a case that has several, it takes the first here. Every framework runs scripts."""
    devices: Mapping[str, Device]
    options: Mapping[str, values.Parser]
    reference_settings: Settings
    """The settings that leave the least room for a bug, for the reference and the control model."""
    smoke_model: SmokeModel
    """The model that an environment must get right before any verdict from it counts."""
    lacks: Mapping[Lack, str]
    """Patterns of the messages in which a release says that it lacks something."""
    is_default_for: tuple[ModelFormat, ...] = ()
    """The formats for which a bare model runs on this framework without being asked to."""
    votes: bool = False
    """Whether it takes part in the vote on a reference."""
    reference_label: str = "with its reference settings"
    """The words for `reference_settings` in a reference's description, such as "unoptimised"."""
    pass_through: values.Parser | None = None
    """Reads the value of a key that only the release can check. None where the keys are closed."""
    companions: Callable[[Release, Device], tuple[str, ...]] = lambda release, device: ()
    """Requirements that the wheel needs, and does not declare."""
    left_out: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    system_libraries: Mapping[str, str] = field(default_factory=dict)
    """Those that a slim image lacks, and Debian's package of each."""
    workarounds: Callable[[Device], Sequence[Settings]] = lambda device: ()
    """The flags that are known to matter, the narrowest first."""
    passes: Passes | None = None
    converter: str | None = None
    """The adapter that converts a PyTorch module, if it is not PyTorch itself."""
    full_precision: Callable[[Device], Settings] = lambda device: {}

    @property
    def folder(self) -> Path:
        """The folder that holds the framework's adapter and its reproducer template."""
        return adapter_file(self.adapter).parent

    def find_device(self, name: str) -> Device | None:
        kind, _, index = name.partition(".")
        device = self.devices.get(kind)
        if device is None or kind == name:
            return device
        if index.isdecimal() and device.hardware == "nvidia":
            return replace(device, card=int(index))
        # OpenVINO numbers the cards itself.
        return replace(device, target=name) if index.isdecimal() and device.hardware == "intel-gpu" else None

    def device(self, name: str) -> Device:
        device = self.find_device(name)
        if device is None:
            raise BadInput(f"{self.name} has no device '{name}'", suggest(name, self.devices))
        return device

    def reference_settings_for(self, model_format: ModelFormat, settings: Settings) -> Settings:
        """A script may need keys of its own."""
        return {**settings, **self.reference_settings} if model_format.adapter else self.reference_settings

    def needs_numpy1(self, version: str) -> bool:
        return versions.matches(f">0.1,<{self.numpy2_since}", version)

    def parse_setting(self, key: str, typed: object) -> Any:
        options = {**COMMON_OPTIONS, **self.options}
        parser = options.get(key, self.pass_through)
        is_misspelt = key not in options and closest(key, options, cutoff=0.87) is not None
        if parser is None or is_misspelt:
            raise BadInput(f"{self.name} has no config key '{key}'", suggest(key, options))
        try:
            return parser(typed)
        except BadInput as error:
            raise BadInput(f"{key}: {error.cause}", error.suggestion) from None

    def lack_in(self, message: str) -> Lack | None:
        return next((lack for lack, pattern in self.lacks.items() if re.search(pattern, message)), None)
