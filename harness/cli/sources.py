"""SOURCE: a matrix file, a bare model, or a folder of cases."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.domain.model_formats import ONNX
from harness.domain.packages import Indexes, ReleaseSource
from harness.envs.cache import Cache
from harness.envs.hardware import describe_host, is_certain
from harness.errors import BadInput, Location
from harness.matrix.bare_model import ModelOptions, model_document
from harness.matrix.case_folder import find_cases
from harness.matrix.document import Document, read_document

if TYPE_CHECKING:
    from harness.domain.case import Model

# `.json` is Paddle's model format, so a matrix in JSON is told from it by its content.
MATRIX_SUFFIXES = (".yaml", ".yml", "")


def open_source(
    source: str, options: ModelOptions, cache: Cache, indexes: Indexes, releases: ReleaseSource
) -> Document:
    if os.path.isdir(source):
        if not is_matrix(source):
            return _open_folder(source, options, indexes, releases)
        source = os.path.join(source, "matrix.yaml")
    if not is_matrix(source):
        return open_bare_model(source, options, cache, indexes, releases)[0]
    if not os.path.exists(source):
        hint = "Name a matrix file or a model, or write a matrix with `infermatrix init MODEL`."
        raise BadInput("there is no such file", hint, Location(source))
    if options != ModelOptions():
        cause = "--framework, --version, --inputs and the like are for a bare model, and this is a matrix"
        raise BadInput(cause, "Pick cells with --only, as in --only framework=openvino.", Location(source))
    return read_document(Path(source))


def open_bare_model(
    source: str, options: ModelOptions, cache: Cache, indexes: Indexes, releases: ReleaseSource
) -> tuple[Document, Model]:
    from harness.cases.formats import open_model

    model, host = open_model(source, cache.models), describe_host()
    document = model_document(
        source, model.format, options, indexes, releases, lambda kind: is_certain(kind, host)
    )
    return document, model


def _open_folder(source: str, options: ModelOptions, indexes: Indexes, releases: ReleaseSource) -> Document:
    if options.inputs or options.expected or options.seed or options.shapes:
        cause = "--inputs, --expected, --seed and --shape are for one model, and this is a folder of cases"
        raise BadInput(cause, "Leave them out.", Location(source))
    cases, host = find_cases(Path(source), options.tolerance), describe_host()
    document = model_document(
        "model.onnx", ONNX, options, indexes, releases, lambda kind: is_certain(kind, host)
    )
    return replace(document, source=Path(source), found_cases=cases)


def is_matrix(source: str) -> bool:
    if os.path.isdir(source):
        return os.path.isfile(os.path.join(source, "matrix.yaml"))
    suffix = Path(source).suffix.lower()
    if suffix == ".json" and os.path.isfile(source) and os.access(source, os.R_OK):
        with open(source, "rb") as file:
            head = file.read(1 << 16)
        return b'"frameworks"' in head or b'"cases"' in head
    return suffix in MATRIX_SUFFIXES and "://" not in source
