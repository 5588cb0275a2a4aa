"""Build a matrix from command-line options, for a model that is given without a matrix file."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import versions
from harness.domain.case import Model
from harness.domain.model_formats import TORCH_MODULE, ModelFormat
from harness.domain.packages import Indexes, ReleaseSource
from harness.domain.plan import Hardware, UserTolerance, shown_address
from harness.errors import BadInput, Location, Unavailable, placing
from harness.frameworks import default_frameworks, framework_named
from harness.frameworks.base import Framework
from harness.matrix.document import Document, KeyPath, parse_yaml
from harness.matrix.reading import typed_version
from harness.matrix.resolve import choose

RECENT_RELEASES = 3
TEST_NAME = re.compile(r"^(test|Test|main$)")


@dataclass(frozen=True)
class ModelOptions:
    """The command-line options that take the place of a matrix file."""

    inputs: str | None = None
    expected: str | None = None
    seed: str | None = None
    shapes: Sequence[str] = ()
    frameworks: Sequence[str] = ()
    versions: Sequence[str] = ()
    devices: Sequence[str] = ()
    config: Sequence[str] = ()
    rtol: float | None = None
    atol: float | None = None
    reference: str | None = None

    @property
    def tolerance(self) -> UserTolerance | None:
        return None if (self.rtol, self.atol) == (None, None) else UserTolerance(self.rtol, self.atol)


def model_document(
    model: str,
    model_format: ModelFormat,
    options: ModelOptions,
    indexes: Indexes,
    source: ReleaseSource,
    is_present: Callable[[Hardware], bool],
) -> Document:
    """Return the matrix for one model. An error in it points to the option that caused it."""
    name = Path(shown_address(model)).stem
    case = {
        "model" if model_format.suffixes else model_format.name: model,
        "inputs": options.inputs,
        "expected": options.expected,
        "seed": options.seed,
        "tolerance": None if options.tolerance is None else {"rtol": options.rtol, "atol": options.atol},
        "shapes": dict(_pair(typed, "--shape", "images=1,3,640,640") for typed in options.shapes),
    }
    option_for = {"inputs": "--inputs", "expected": "--expected", "seed": "--seed", "shapes": "--shape"}
    locations: dict[KeyPath, Location] = {
        ("cases", name, k): Location(flag) for k, flag in option_for.items()
    }
    blocks, frameworks = {}, _frameworks(model_format, options)
    for framework in frameworks:
        blocks[framework.name] = {
            "versions": split_commas(options.versions) or _recent_versions(framework, indexes, source),
            "devices": split_commas(options.devices) or _present_devices(framework, is_present),
            "configs": {"custom": typed_settings(options.config)} if options.config else {},
        }
        for key, flag in (("versions", "--version"), ("devices", "--device"), ("configs", "--config")):
            locations["frameworks", framework.name, key] = Location(flag)
    with placing(Location("--reference")):
        reference = _reference_release(options, frameworks, indexes, source)
    data = {"cases": {name: case}, "frameworks": blocks}
    return Document(data, Path(shown_address(model)), Path.cwd(), locations, reference_release=reference)


def check_is_model(typed: str, model: Model, options: ModelOptions) -> None:
    """Raise BadInput for a Python file that looks like a module only because a function takes no argument."""
    if model.format != TORCH_MODULE or model.function == "make" or not typed.endswith(".py"):
        return
    has_inputs = options.inputs or options.shapes
    uses_torch = any(b"torch" in path.read_bytes() for path in (model.path, *model.weights))
    if TEST_NAME.search(model.function or "") or not (has_inputs or uses_torch):
        hint = "To run your own code in each release, give the file a function `def load(device, config)`."
        raise BadInput("this looks like a program or its tests, and not like a model", hint, Location(typed))


def _reference_release(
    options: ModelOptions, frameworks: Sequence[Framework], indexes: Indexes, source: ReleaseSource
) -> tuple[str, str] | None:
    """Return the version that `--reference` gives, with the first of the frameworks that has it."""
    if options.reference is None:
        return None
    if options.expected is not None:
        raise BadInput("--expected gives the right outputs too", "Leave one of them out.")
    version = typed_version(options.reference)
    if versions.is_range(version):
        raise BadInput(f"'{version}' is not one release", "Name one, such as 1.20.1 or latest.")
    for framework in frameworks if frameworks[1:] else ():
        with suppress(Unavailable):
            if choose(source.releases(framework.packages[0], indexes), version, framework.oldest, pre=False):
                return framework.name, version
    return frameworks[0].name, version


def _frameworks(model_format: ModelFormat, options: ModelOptions) -> list[Framework]:
    with placing(Location("--framework")):
        chosen = list(map(framework_named, split_commas(options.frameworks)))
    chosen = chosen or default_frameworks(model_format)
    if not chosen:
        hint = "Add one, such as --framework paddle."
        raise BadInput("a script needs a framework, and none is named", hint, Location("--framework"))
    for flag, given in (("--version", options.versions), ("--config", options.config)):
        is_generic = flag == "--version" and set(split_commas(given)) <= {versions.LATEST, versions.ALL}
        if given and len(chosen) > 1 and not is_generic:
            hint = f"Add one, such as --framework {chosen[0].name}."
            raise BadInput(
                "this option applies to one framework, and several would run", hint, Location(flag)
            )
    return chosen


def split_commas(options: Sequence[str]) -> list[str]:
    """Split repeated options at their commas, but keep a version range such as `>=1,<2` whole."""
    return [part for typed in options for part in ([typed] if versions.is_range(typed) else typed.split(","))]


def _pair(typed: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = typed.partition("=")
    if not equals:
        raise BadInput(f"'{typed}' is not NAME=VALUE", f"For example, {flag} {example}.", Location(flag))
    return key, value


def typed_settings(options: Sequence[str]) -> dict[str, Any]:
    """Parse `--config KEY=VALUE` options into a mapping.

    A dotted key, as in `env.NAME=1`, sets a nested entry.
    """
    settings: dict[str, Any] = {}
    for typed in options:
        key, text = _pair(typed, "--config", "threads=1")
        value = parse_yaml(text, "--config")[0] if text.startswith(("[", "{")) else text
        outer, _, inner = key.partition(".")
        earlier = settings.get(outer)
        settings[outer] = {**(earlier if isinstance(earlier, dict) else {}), inner: value} if inner else value
    return settings


def _recent_versions(framework: Framework, indexes: Indexes, source: ReleaseSource) -> list[str]:
    """Return the newest few minor releases, ending with `latest`."""
    try:
        releases = choose(
            source.releases(framework.packages[0], indexes), versions.ALL, framework.oldest, False
        )
    except Unavailable:
        releases = []
    series = dict.fromkeys(".".join(release.version.split(".")[:2]) for release in releases)
    return [*list(series)[-RECENT_RELEASES:-1], versions.LATEST]


def _present_devices(framework: Framework, is_present: Callable[[Hardware], bool]) -> list[str]:
    """Return the framework's first device for each kind of hardware that this machine has."""
    first_of_kind: dict[Hardware, str] = {}
    for name, device in framework.devices.items():
        first_of_kind.setdefault(device.hardware, name)
    return [name for hardware, name in first_of_kind.items() if is_present(hardware)]
