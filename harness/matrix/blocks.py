"""Read the blocks of a matrix's `frameworks` section: what each one runs, and what it is installed in."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import InvalidName, canonicalize_name

from harness import versions
from harness.domain.packages import Indexes
from harness.domain.plan import Settings
from harness.errors import BadInput, Location, suggest
from harness.frameworks import FRAMEWORKS, framework_named
from harness.frameworks.base import COMMON_OPTIONS, Framework
from harness.matrix.document import Document
from harness.matrix.reading import (
    as_value,
    at,
    check_name,
    device_name,
    local_path,
    requirement,
    typed_version,
)
from harness.matrix.schema import BlockSection, IndexSection, MatrixFile

IMAGE_NAME = re.compile(r"[A-Za-z0-9][\w.:/{}+-]*(@sha256:\w+)?")
# In a block that has the key on the left, the keys on the right would have no effect.
CONFLICTING_KEYS = {
    "image": ("dockerfile", "python", "base_image"),
    "dockerfile": ("python",),
    "interpreter": ("python", "requirements", "base_image", "memory", *IndexSection.model_fields),
}


@dataclass(frozen=True)
class Block:
    """One checked entry of `frameworks`, with the top-level defaults applied.

    `versions` maps each version, as the user typed it, to its place in the file.
    """

    label: str
    framework: Framework
    versions: Mapping[str, Location]
    devices: tuple[str, ...]
    configs: Mapping[str, Settings]
    cases: tuple[str, ...]
    indexes: Indexes
    pre: bool
    package: str | None
    python: str | None
    requirements: tuple[str, ...]
    isolation: Isolation
    on_each_hardware: bool


def read_block(label: str, matrix: MatrixFile, document: Document, indexes: Indexes) -> Block:
    """Check the entry of `frameworks` that has this label. An absent entry gets every default."""
    section = matrix.frameworks.get(label) or BlockSection()
    path = ("frameworks", label)
    with at(document, *path, "framework"):
        check_name(label)
        framework = _framework(label, section)
    with at(document, *path):
        isolation = read_isolation(section, matrix, document, path)
    for position, device in enumerate(section.devices):
        with at(document, *path, "devices", position):
            framework.device(device_name(device))
    with at(document, *path, "cases"):
        for case in set(section.cases or ()) - set(matrix.cases):
            raise BadInput(f"unknown case '{case}'", suggest(case, matrix.cases))
    with at(document, *path, "requirements"):
        requirements = tuple(requirement(typed, document) for typed in section.requirements)
    with at(document, *path, "python"):
        if section.python is not None and not re.fullmatch(r"3\.([7-9]|[1-9]\d)(\.\d+)?", section.python):
            raise BadInput(f"can't run on Python '{section.python}'", 'Give 3.7 or newer, such as "3.10".')
    with at(document, *path, "package"):
        package = _package(section.package)
    cases = tuple(dict.fromkeys(section.cases or matrix.cases))
    return Block(
        label=label,
        framework=framework,
        versions=_versions(section, document, path),
        devices=tuple(dict.fromkeys(device_name(device) for device in section.devices)),
        configs=_configs(
            section, framework, document, path, all(matrix.cases[name].script for name in cases)
        ),
        cases=cases,
        indexes=indexes.overlaid_with(read_indexes(section, document, path)),
        pre=section.pre or matrix.pre,
        package=package,
        python=section.python,
        requirements=requirements,
        isolation=isolation,
        on_each_hardware=(section.hardware or matrix.hardware) == "each",
    )


def read_indexes(section: IndexSection, document: Document, path: tuple[str, ...]) -> Indexes:
    """Return the package indexes that a block, or the top level of the matrix, names."""

    def source(typed: str, key: str) -> str:
        with at(document, *path, key):
            return index_source(typed, f"`{key}`", local_path(typed, document))

    return Indexes(
        index_url=source(section.index_url, "index_url") if section.index_url else None,
        extra_index_urls=tuple(source(typed, "extra_index_url") for typed in section.extra_index_url),
        find_links=tuple(source(typed, "find_links") for typed in section.find_links),
        no_index=section.no_index,
    )


def index_source(typed: str, key: str, as_folder: Path) -> str:
    """Return an index as a URL. If `typed` is not a URL, the folder `as_folder` must exist, and is used."""
    if re.fullmatch(r"(https?://([^/\s]+@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?|file://)(/\S*)?", typed):
        return typed
    if "://" in typed:
        raise BadInput(f"{key} is not a URL of an index", "Write it as https://HOST/PATH.")
    if not os.path.exists(as_folder):
        hint = "Give a URL or a folder. In a matrix, a folder is relative to that file."
        raise BadInput(f"the folder {as_folder} does not exist", hint)
    return as_folder.resolve().as_uri()


def _framework(label: str, section: BlockSection) -> Framework:
    if section.framework is None and label.lower() not in FRAMEWORKS:
        hint = f"{suggest(label, FRAMEWORKS)} A block with a label of your own needs a `framework` key."
        raise BadInput(f"unknown framework '{label}'", hint)
    return framework_named(section.framework or label)


def _package(typed: str | None) -> str | None:
    try:
        return None if typed is None else canonicalize_name(typed, validate=True)
    except InvalidName:
        raise BadInput(
            f"'{typed}' is not a package name", "Give the name alone, and the rest in `versions`."
        ) from None


def _versions(section: BlockSection, document: Document, path: tuple[str, ...]) -> dict[str, Location]:
    if section.versions is None:
        named = section.image or (None if section.dockerfile else section.interpreter)
        is_fixed = named is not None and "{version}" not in named
        return {versions.INSTALLED if is_fixed else versions.LATEST: document.locate(*path)}
    found = {}
    for position, typed in enumerate(section.versions):
        with at(document, *path, "versions", position):
            found[typed_version(typed)] = document.locate(*path, "versions", position)
    return found


def read_setting(framework: Framework, key: str, typed: object, is_open: bool) -> Any:
    """Parse one config value. With `is_open`, only scripts read the config, so unknown keys are allowed."""
    if (
        is_open
        and key not in (*framework.options, *COMMON_OPTIONS)
        and not (key.isupper() and framework.pass_through)
    ):
        return as_value(typed)
    return framework.parse_setting(key, typed)


def _configs(
    section: BlockSection, framework: Framework, document: Document, path: tuple[str, ...], is_open: bool
) -> dict[str, Settings]:
    configs: dict[str, Settings] = {}
    for name, typed in (section.configs or {"default": {}}).items():
        with at(document, *path, "configs", name):
            configs[check_name(name)] = settings = {}
        for key, value in (typed or {}).items():
            with at(document, *path, "configs", name, key):
                settings[key] = read_setting(framework, key, value, is_open)
    return configs


@dataclass(frozen=True)
class Isolation:
    """Says where a block runs: in a virtual environment, in an existing interpreter or in a container."""

    in_container: bool
    interpreter: str | None
    image: str | None
    dockerfile: Path | None
    build_args: Mapping[str, str]
    base_image: str | None
    memory_bytes: int | None

    @property
    def installs_wheels(self) -> bool:
        """Whether infermatrix installs the framework itself."""
        return not (self.interpreter or self.image or self.dockerfile)

    @property
    def takes_version(self) -> bool:
        """Whether the user's Dockerfile, image name or interpreter path varies with the version."""
        return bool(self.dockerfile) or "{version}" in (self.image or self.interpreter or "")


def read_isolation(
    section: BlockSection, matrix: MatrixFile, document: Document, path: tuple[str, ...]
) -> Isolation:
    """Check the keys of a block that say where it runs, and refuse those that conflict."""
    _check_keys(section)
    has_image = bool(section.image or section.dockerfile)
    for key in ("image", "base_image"):
        name = getattr(section, key)
        if name is not None and not IMAGE_NAME.fullmatch(name):
            hint = "Write it as for `docker pull`, and keep passwords in `docker login`."
            raise BadInput("this is not the name of an image", hint, document.locate(*path, key))
    with at(document, *path, "dockerfile"):
        dockerfile = _dockerfile(section.dockerfile, document) if section.dockerfile else None
    interpreter = section.interpreter
    # A bare name is looked up on PATH. A path is not resolved, because a virtual environment's Python is a
    # link.
    if interpreter is not None and "/" in interpreter and not has_image:
        interpreter = str(local_path(interpreter, document))
    return Isolation(
        in_container=has_image or ((section.isolation or matrix.isolation) == "docker" and not interpreter),
        interpreter=interpreter,
        image=section.image,
        dockerfile=dockerfile,
        build_args=section.build_args,
        base_image=section.base_image or (None if has_image else matrix.base_image),
        memory_bytes=section.memory or matrix.memory,
    )


def _check_keys(section: BlockSection) -> None:
    owner = next((key for key in CONFLICTING_KEYS if getattr(section, key)), "")
    for key in CONFLICTING_KEYS.get(owner, ()):
        if key in section.model_fields_set:
            raise BadInput(f"`{key}` has no effect beside `{owner}`", "Remove one of them.")
    if section.build_args and not section.dockerfile:
        raise BadInput("`build_args` has no effect without `dockerfile`", "Remove it.")
    for name, value in section.build_args.items():
        if re.search(r"://[^/\s]+@", value):
            cause = f"the build argument {name} holds a password, and would stay in the image's history"
            raise BadInput(cause, "Give an index as `index_url` or `extra_index_url`, which keep it out.")


def _dockerfile(typed: str, document: Document) -> Path:
    path = local_path(typed, document)
    path = path / "Dockerfile" if os.path.isdir(path) else path
    if not os.path.isfile(path):
        raise BadInput(f"the Dockerfile {path} does not exist", "A path is relative to the matrix file.")
    return path
