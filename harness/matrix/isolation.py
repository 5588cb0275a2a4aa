"""Where a block runs: a virtual environment, an interpreter, or a container by one of three routes."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BadInput
from harness.matrix.document import Document
from harness.matrix.reading import at, local_path
from harness.matrix.schema import BlockSection, IndexSection, MatrixFile

IMAGE_NAME = re.compile(r"[A-Za-z0-9][\w.:/{}+-]*(@sha256:\w+)?")
# For a block with the first key, these would have no effect.
IDLE_KEYS = {
    "image": ("dockerfile", "python", "base_image"),
    "dockerfile": ("python",),
    "interpreter": ("python", "requirements", "base_image", "memory", *IndexSection.model_fields),
}


@dataclass(frozen=True)
class Isolation:
    in_container: bool
    interpreter: str | None
    image: str | None
    dockerfile: Path | None
    build_args: Mapping[str, str]
    base_image: str | None
    memory_bytes: int | None

    @property
    def installs_wheels(self) -> bool:
        return not (self.interpreter or self.image or self.dockerfile)

    @property
    def takes_version(self) -> bool:
        return bool(self.dockerfile) or "{version}" in (self.image or self.interpreter or "")


def read_isolation(
    section: BlockSection, matrix: MatrixFile, document: Document, path: tuple[str, ...]
) -> Isolation:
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
    # A bare name is looked for on PATH. A path is not resolved, since a venv's Python is a link.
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
    owner = next((key for key in IDLE_KEYS if getattr(section, key)), "")
    for key in IDLE_KEYS.get(owner, ()):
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
