"""Opening a SOURCE, which is a matrix file, a bare model or a folder of cases."""

from __future__ import annotations

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api.arguments import Names, Pairs, StrPath, as_config, as_list, as_shapes
from harness.api.progress import current_progress
from harness.domain.model_formats import ONNX, ModelFormat
from harness.domain.plan import Plan, shown_address
from harness.domain.results import RunHeader
from harness.envs.cache import Cache
from harness.envs.catalog import Catalog
from harness.envs.hardware import describe_host, is_certain
from harness.envs.index_settings import user_indexes
from harness.errors import BadInput, Location, Unavailable
from harness.frameworks import known_formats
from harness.log import LOG
from harness.matrix.bare_model import ModelOptions, check_is_model, model_document
from harness.matrix.case_folder import find_cases
from harness.matrix.document import Document, read_document
from harness.matrix.planning import make_plan

if TYPE_CHECKING:
    from harness.domain.case import Model
    from harness.matrix.series import Series, SeriesOptions

# `.json` is Paddle's model format, so a matrix in JSON is told from it by its content.
MATRIX_SUFFIXES = (".yaml", ".yml", "")
NOT_YAML = re.compile(rb"[\x00-\x08]|\A<\?xml")
"""A file with no suffix is taken for a model if it is binary or XML."""
REPEATED_OPTIONS = {
    "shapes": "--shape",
    "frameworks": "--framework",
    "versions": "--version",
    "devices": "--device",
    "config": "--config",
}
"""The fields of ModelOptions that hold several values, and the command-line option of each."""


def model_options(
    inputs: StrPath | None,
    expected: StrPath | None,
    shape: Pairs | None,
    seed: int | str | None,
    rtol: float | None,
    atol: float | None,
    framework: Names | None = None,
    version: Names | None = None,
    device: Names | None = None,
    config: Pairs | None = None,
    reference: str | None = None,
) -> ModelOptions:
    """Gather the keywords that describe a bare model."""
    return ModelOptions(
        inputs=None if inputs is None else os.fspath(inputs),
        expected=None if expected is None else os.fspath(expected),
        seed=None if seed is None else str(seed),
        shapes=tuple(as_shapes(shape)),
        frameworks=tuple(as_list(framework)),
        versions=tuple(as_list(version)),
        devices=tuple(as_list(device)),
        config=tuple(as_config(config)),
        rtol=rtol,
        atol=atol,
        reference=reference,
    )


class Source:
    """A source that has been read into a matrix, with the cache and the indexes that it will use."""

    def __init__(
        self,
        path: StrPath,
        model: ModelOptions,
        isolation: str | None = None,
        timeout: float | None = None,
        *,
        must_be_model: bool = False,
    ) -> None:
        self._path = os.fspath(path)
        self._model_options = model
        self._isolation = isolation
        self._timeout = timeout
        self._warn = current_progress().warn
        self.cache = Cache()
        self.indexes = user_indexes()
        self.catalog = Catalog(self.cache.listings, self._warn)
        self.model: Model | None = None
        """The model, if the source is a bare one."""
        self.document = self._read_model() if must_be_model else self._read()

    @classmethod
    def of_run(cls, header: RunHeader) -> Source:
        """Open the source of a stored run as that run did. Raise BadInput if its files have gone."""
        path, *options = header.arguments or [header.source]
        given = defaultdict(list)
        try:
            for option, value in zip(options[::2], options[1::2], strict=True):
                given[option].append(value)
            last = {option.removeprefix("--"): values[-1] for option, values in given.items()}
            rtol, atol, timeout = (float(last[k]) if k in last else None for k in ("rtol", "atol", "timeout"))
        except ValueError as error:
            raise BadInput(f"this run's arguments can't be read: {error}", "Run it again.") from None
        single = ModelOptions(
            last.get("inputs"),
            last.get("expected"),
            last.get("seed"),
            rtol=rtol,
            atol=atol,
            reference=last.get("reference"),
        )
        repeated: dict[str, Any] = {field: tuple(given[option]) for field, option in REPEATED_OPTIONS.items()}
        return cls(path, replace(single, **repeated), last.get("isolation"), timeout)

    @property
    def arguments(self) -> list[str]:
        """The command-line arguments that would open this source again, from any folder."""
        given = {**vars(self._model_options), "timeout": self._timeout, "isolation": self._isolation}
        given |= {key: given[key] and os.path.abspath(given[key]) for key in ("inputs", "expected")}
        arguments = [shown_address(self._path) if "://" in self._path else os.path.abspath(self._path)]
        for key, values in given.items():
            for value in values if key in REPEATED_OPTIONS else [values]:
                arguments += [] if value is None else [REPEATED_OPTIONS.get(key, f"--{key}"), str(value)]
        return arguments

    def plan(self, only: Sequence[str] = ()) -> Plan:
        """Expand the matrix into the cells that match the `KEY=VALUE` selectors."""
        plan = make_plan(self.document, self.indexes, self.catalog, only, self._isolation)
        for warning in plan.warnings:
            self._warn(warning)
        LOG.info("planned %d cell(s) from %s", len(plan.cells), plan.source)
        return plan.with_timeout(self._timeout)

    def series(self, only: Sequence[str], options: SeriesOptions | None = None) -> Series:
        """Pick the one case, block, device and config that the selectors and the options leave."""
        from harness.matrix.series import SeriesOptions, choose_series

        wanted = replace(options or SeriesOptions(), only=only, isolation=self._isolation)
        series = choose_series(self.document, self.indexes, self.catalog, wanted)
        return replace(series, plan=series.plan.with_timeout(self._timeout))

    def _read(self) -> Document:
        path = self._path
        if not is_matrix(path):
            return self._read_folder() if os.path.isdir(path) else self._read_model_or_address()
        if os.path.isdir(path):
            path = os.path.join(path, "matrix.yaml")
        if not os.path.exists(path):
            hint = "Name a matrix file or a model, or write a matrix with `infermatrix init MODEL`."
            raise BadInput("there is no such file", hint, Location(path))
        if self._model_options != ModelOptions():
            cause = "--framework, --version, --inputs and the like are for a bare model, and this is a matrix"
            raise BadInput(cause, "Pick cells with --only, as in --only framework=openvino.", Location(path))
        return read_document(Path(path))

    def _read_model(self) -> Document:
        from harness.cases.formats import open_model

        self.model = open_model(self._path, self.cache.models)
        check_is_model(self._path, self.model, self._model_options)
        return self._document_for(self._path, self.model.format)

    def _read_model_or_address(self) -> Document:
        """Go by the suffix if the model can't be downloaded just now, so that its cells are `unavailable`."""
        try:
            return self._read_model()
        except Unavailable:
            suffix = Path(shown_address(self._path)).suffix.lower()
            model_format = next((each for each in known_formats() if suffix in each.suffixes), None)
            if model_format is None:
                raise
            return self._document_for(self._path, model_format)

    def _read_folder(self) -> Document:
        options = self._model_options
        if options.inputs or options.expected or options.seed or options.shapes:
            cause = (
                "--inputs, --expected, --seed and --shape are for one model, and this is a folder of cases"
            )
            raise BadInput(cause, "Leave them out.", Location(self._path))
        if options.reference is not None:
            cause = "--reference is for one model, and this is a folder of cases"
            raise BadInput(cause, "Leave it out.", Location(self._path))
        cases = find_cases(Path(self._path), options.tolerance)
        return replace(self._document_for("model.onnx", ONNX), source=Path(self._path), found_cases=cases)

    def _document_for(self, model: str, model_format: ModelFormat) -> Document:
        host = describe_host()
        return model_document(
            model,
            model_format,
            self._model_options,
            self.indexes,
            self.catalog,
            lambda hardware: is_certain(hardware, host),
        )


def is_matrix(source: str) -> bool:
    """Return whether a source is a matrix file, or a folder that holds `matrix.yaml`."""
    if os.path.isdir(source):
        return os.path.isfile(os.path.join(source, "matrix.yaml"))
    suffix = Path(source).suffix.lower()
    if suffix in (".json", "") and os.path.isfile(source) and os.access(source, os.R_OK):
        with open(source, "rb") as file:
            head = file.read(1 << 16)
        if suffix:
            return b'"frameworks"' in head or b'"cases"' in head
        # Text in UTF-16 holds control characters too, and begins with a byte order mark.
        return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not NOT_YAML.search(head)
    return suffix in MATRIX_SUFFIXES and "://" not in source
