"""The records that describe a framework and its devices to the host."""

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
    """One device that a framework can run on. Users name it by its key in `Framework.devices`."""

    target: str
    """The name that the adapter and the reproducer's template are given."""
    hardware: Hardware = "cpu"
    """The kind of hardware that the machine must have. It is checked before anything is downloaded."""
    package: str | None = None
    """The distribution to install for this device, if it is not the framework's default one."""
    fork_safe: bool = True
    """Whether a job may be forked after the framework's import. If not, each job gets a new interpreter."""
    card: int | None = None
    """The index of the NVIDIA card, which `find_device` sets for a name such as `cuda.1`."""


@dataclass(frozen=True)
class Framework:
    """Everything that the host knows about a framework. It never imports the framework itself."""

    name: str
    """The name that users write in a matrix or after `--framework`, in lower case."""
    adapter: str
    """The full name of the adapter's module. Only the worker imports it."""
    module: str
    """The name under which the framework is imported, such as `cv2`."""
    packages: tuple[str, ...]
    """The distributions that provide the framework. The first is the default."""
    oldest: str
    """The oldest release that `all` and `bisect` consider."""
    numpy2_since: str
    """The first release that works with numpy 2. Older ones are installed with numpy 1."""
    formats: tuple[ModelFormat, ...]
    """The formats that it reads, the preferred one first. Scripts are not listed, since all can run them."""
    devices: Mapping[str, Device]
    """Its devices by name. One of them must be `cpu`."""
    options: Mapping[str, values.Parser]
    """A parser for each of its config keys. Every framework also has `threads` and `env`."""
    reference_settings: Settings
    """The settings that leave the least room for a bug. The reference and the smoke test use them."""
    smoke_model: SmokeModel
    """The model that an environment must get right before any verdict from it counts."""
    lacks: Mapping[Lack, str]
    """Regular expressions for the errors that mean `unsupported`, by what the release lacks."""
    is_default_for: tuple[ModelFormat, ...] = ()
    """The formats for which a bare model runs on this framework without being asked to."""
    votes: bool = False
    """Whether it takes part in the vote on a reference."""
    reference_label: str = "with its reference settings"
    """The words for `reference_settings` in a reference's description, such as "unoptimised"."""
    pass_through: values.Parser | None = None
    """The parser for keys that are not in `options`. Without one, such a key is bad input."""
    companions: Callable[[Release, Device], tuple[str, ...]] = lambda release, device: ()
    """Returns the requirements that a release needs on a device but does not declare."""
    left_out: tuple[str, ...] = ()
    """Declared dependencies that must not be installed, such as a telemetry package."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables that are set before the framework is imported."""
    system_libraries: Mapping[str, str] = field(default_factory=dict)
    """Maps each shared library that it needs, and that a slim image lacks, to its Debian package."""
    workarounds: Callable[[Device], Sequence[Settings]] = lambda device: ()
    """Returns the changes of config that `diagnose` tries on a failure, the narrowest first."""
    passes: Passes | None = None
    """How to switch its optimiser's passes off one by one, if that can be done."""
    converter: str | None = None
    """The full name of the adapter that converts a PyTorch module, for a framework other than PyTorch."""
    full_precision: Callable[[Device], Settings] = lambda device: {}
    """Returns the settings that stop a device from computing at less than f32."""

    @property
    def folder(self) -> Path:
        """The folder that holds the framework's adapter and its reproducer template."""
        return adapter_file(self.adapter).parent

    def find_device(self, name: str) -> Device | None:
        """Return the device with this name, which may end in a card's index (`cuda.1`), or None."""
        kind, _, index = name.partition(".")
        device = self.devices.get(kind)
        if device is None or kind == name:
            return device
        if index.isdecimal() and device.hardware == "nvidia":
            return replace(device, card=int(index))
        # OpenVINO numbers the cards itself.
        return replace(device, target=name) if index.isdecimal() and device.hardware == "intel-gpu" else None

    def device(self, name: str) -> Device:
        """Return the device with this name, or raise BadInput with the choices."""
        device = self.find_device(name)
        if device is None:
            raise BadInput(f"{self.name} has no device '{name}'", suggest(name, self.devices))
        return device

    def reference_settings_for(self, model_format: ModelFormat, settings: Settings) -> Settings:
        """Return the settings for a reference run. A script also keeps `settings`, which it may need."""
        return {**settings, **self.reference_settings} if model_format.adapter else self.reference_settings

    def needs_numpy1(self, version: str) -> bool:
        """Say whether a release predates numpy 2. A source build that calls itself 0.0.0 does not."""
        return versions.matches(f">0.1,<{self.numpy2_since}", version)

    def parse_setting(self, key: str, typed: object) -> Any:
        """Return the value of one config key, or raise BadInput for a bad key or value."""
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
        """Return what an error message says that the release lacks, or None if it says no such thing."""
        return next((lack for lack, pattern in self.lacks.items() if re.search(pattern, message)), None)
