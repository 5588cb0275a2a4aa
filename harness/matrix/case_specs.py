"""Read the `cases` section of a matrix into CaseSpec records. No model or tensor file is opened here."""

from __future__ import annotations

import os
from itertools import zip_longest
from pathlib import Path
from typing import Any

from harness.domain.plan import (
    DEFAULT_TIMEOUT_S,
    HUB_PREFIX,
    CaseSpec,
    CodeKind,
    UserTolerance,
    is_url,
    shown_address,
)
from harness.domain.sources import (
    BOXES,
    EVERY_OUTPUT,
    Comparison,
    Distribution,
    ImageSpec,
    InputSet,
    Method,
    TensorSource,
)
from harness.errors import BadInput, suggest
from harness.frameworks import known_formats
from harness.matrix.case_schema import CaseSection, ComparisonSection, DistributionSection, ImageSection
from harness.matrix.document import Document
from harness.matrix.reading import as_value, at, check_name, local_path, requirement
from harness.matrix.schema import MatrixFile

METHOD_KEYS: dict[Method, tuple[str, ...]] = {
    "elementwise": ("rtol", "atol"),
    "cosine": ("min", "axis"),
    "top-k": ("k", "axis"),
    "detections": (
        *("scores", "labels", "columns", "format", "activation", "background"),
        *("threshold", "iou", "score_tolerance", "frame"),
    ),
    "keypoints": ("scores", "y", "heatmaps", "columns", "threshold", "distance", "frame"),
    "masks": ("min", "axis", "threshold"),
    "text": ("max_error_rate",),
}
COLUMNS = {
    "detections": ("x1", "y1", "x2", "y2", "x", "y", "cx", "cy", "w", "h", "score", "label", "_"),
    "keypoints": ("x", "y", "z", "score", "_"),
}


def read_case(name: str, matrix: MatrixFile, document: Document) -> CaseSpec:
    """Check one case, and return it with its paths made absolute."""
    section, path = matrix.cases[name], ("cases", name)
    with at(document, *path):
        check_name(name)
        _check_conflicts(section)
        first, *further = _input_sets(section, document)
    code: CodeKind | None = "script" if section.script else "module" if section.module else None
    with at(document, *path, code or "model"):
        model, *others = _models(section, document)
    with at(document, *path, "requirements"):
        requirements = tuple(requirement(typed, document) for typed in section.requirements)
    comparisons, distributions = {}, {}
    for output, compared in section.compare.items():
        with at(document, *path, "compare", output):
            comparisons[output] = read_comparison(output, compared)
    for tensor, values in section.generate.items():
        with at(document, *path, "generate", tensor):
            distributions[tensor] = _distribution(values)
    return CaseSpec(
        name=name,
        model=model,
        inputs=first.inputs,
        expected=first.expected,
        tolerance=UserTolerance(**section.tolerance.model_dump()) if section.tolerance else None,
        seed=first.seed,
        shapes={
            key: value if isinstance(value, int) else tuple(value) for key, value in section.shapes.items()
        },
        requirements=requirements,
        files=tuple(local_path(typed, document) for typed in section.files if not is_url(typed)),
        network=section.network,
        timeout_s=section.timeout or matrix.timeout or DEFAULT_TIMEOUT_S,
        locations={key: document.locate(*path, key) for key in CaseSection.model_fields},
        code=code,
        other_models=tuple(others),
        remote_files=tuple(filter(is_url, section.files)),
        outputs=tuple(section.outputs),
        further_sets=tuple(further),
        generate=distributions,
        compare=comparisons,
    )


def _check_conflicts(section: CaseSection) -> None:
    if not (section.model or section.module or section.script):
        raise BadInput(
            "this case has no `model`", "For example, `model: model.onnx`; or give `module` or `script`."
        )
    if section.script and (section.model or section.module):
        raise BadInput("a `script` loads its model itself", "List what it reads under `files`.")
    if section.inputs is not None and section.shapes and not section.generate:
        raise BadInput("`shapes` is for generated inputs, and `inputs` is given", "Remove one of them.")
    if section.inputs is not None and len(section.seed) > 1:
        raise BadInput("several seeds make several input sets, and `inputs` is given", "Remove one of them.")
    if section.reference is not None and section.expected is not None:
        raise BadInput("both `expected` and `reference` say what is right", "Remove one of them.")
    if section.outputs and not (
        section.module or section.script or any(map(_lacks_signature, section.model))
    ):
        raise BadInput("`outputs` is for a module or a script, and this model names its own", "Remove it.")


def _lacks_signature(model: str) -> bool:
    """Return whether a model's suffix marks a format that does not declare its outputs, such as `.pt2`."""
    return any(
        shown_address(model).lower().endswith(each.suffixes)
        for each in known_formats()
        if not each.has_signature
    )


def _models(section: CaseSection, document: Document) -> list[str]:
    """Return the path or address of each of the case's models, with the module or script first."""
    code = section.script or section.module
    if code and (":" in code.replace(".py:", "") or ".py" not in code):
        raise BadInput(f"'{code}' is not a function in a file", "Write it as FILE.py:FUNCTION.")
    if section.sha256 and sum(map(is_url, section.model)) != 1:
        raise BadInput("`sha256` is for one model at a URL", "For several, end each with #sha256=DIGEST.")
    models = [str(local_path(code, document))] if code else []
    for typed in section.model:
        if is_url(typed):
            models.append(f"{typed.partition('#')[0]}#sha256={section.sha256}" if section.sha256 else typed)
            if "#sha256=" not in models[-1]:
                hint = "Add `sha256:`, with what `sha256sum` prints, or end it with #sha256=DIGEST."
                raise BadInput(f"{shown_address(typed)} has no checksum", hint)
        elif "://" in typed and not typed.startswith(HUB_PREFIX):
            raise BadInput(f"can't fetch '{shown_address(typed)}'", "Give a path, https:// or hf://.")
        elif ".py:" in typed or typed.endswith(".py"):
            raise BadInput(f"'{typed}' is code", "Give it as `module` or `script`.")
        else:
            models.append(typed if typed.startswith(HUB_PREFIX) else str(local_path(typed, document)))
    return models


def _input_sets(section: CaseSection, document: Document) -> list[InputSet]:
    inputs, expected = (
        [
            _source(each, document)
            for each in (typed if isinstance(typed, list) else [typed])
            if each is not None
        ]
        for typed in (section.inputs, section.expected)
    )
    if not inputs:
        return [InputSet(None, expected[0] if expected else None, seed) for seed in section.seed]
    if expected and len(expected) != len(inputs):
        cause = f"there are {len(inputs)} sets of `inputs` and {len(expected)} of `expected`"
        raise BadInput(cause, "Give one for each, in the same order.")
    return [InputSet(given, right, section.seed[0]) for given, right in zip_longest(inputs, expected)]


def _source(typed: str | dict[str, Any], document: Document) -> TensorSource:
    if isinstance(typed, str):
        return local_path(typed, document)
    if "image" in typed and typed.keys() & {"scale", "mean", "layout", "channels", "resize"}:
        hint = "Put it under the input's name: `inputs: {NAME: {image: photo.jpg, scale: 1/255}}`."
        if not isinstance(typed["image"], ImageSection):
            raise BadInput("it is not clear which input this image is for", hint)
    return {name: _entry(entry, document) for name, entry in typed.items()}


def _entry(typed: str | ImageSection | list[Any], document: Document) -> Path | ImageSpec | list[Any]:
    """Read one named tensor.

    Literal values are wrapped in a list, which distinguishes a scalar from a path.
    """
    if isinstance(typed, ImageSection):
        given = typed.model_dump(exclude={"image"})
        lists = {key: tuple(given[key]) for key in ("mean", "std") if given[key] is not None}
        return ImageSpec(local_path(typed.image, document), **{**given, **lists})
    if isinstance(typed, str) and (
        isinstance(as_value(typed), str) or os.path.exists(local_path(typed, document))
    ):
        return local_path(typed, document)
    # If any value is not a number, all of them are kept as text.
    return [typed if _has_words(values := as_value(typed)) else values]


def _has_words(values: Any) -> bool:
    return any(map(_has_words, values)) if isinstance(values, list) else isinstance(values, str)


def _distribution(section: DistributionSection) -> Distribution:
    has_normal_keys = section.mean is not None or section.std is not None
    kind = section.distribution or ("uniform" if section.range and not has_normal_keys else "normal")
    if section.range and section.range[0] > section.range[1]:
        raise BadInput("this range runs backwards", "Write it as [low, high].")
    if kind == "uniform" and has_normal_keys:
        raise BadInput("`mean` and `std` are for a normal distribution", "Give a uniform one a `range`.")
    span = section.range or ((0.0, 1.0) if kind == "uniform" else None)
    return Distribution(
        kind, span, section.mean or 0.0, 1.0 if section.std is None else section.std, section.dtype
    )


def read_comparison(output: str, section: ComparisonSection) -> Comparison:
    """Check the entry of `compare` for one output, and refuse keys that its method does not use."""
    given = section.model_dump(exclude_unset=True, exclude={"method"})
    for key in given.keys() - METHOD_KEYS[section.method]:
        raise BadInput(
            f"`{key}` has no effect on {section.method}", suggest(key, METHOD_KEYS[section.method])
        )
    if section.columns is not None:
        given["columns"] = _columns(section.columns, section.method)
    comparison = Comparison(section.method, **given)
    if comparison.partners and output == EVERY_OUTPUT:
        hint = "Set it on the output with the coordinates: `compare: {boxes: {method: ..., scores: ...}}`."
        raise BadInput("this comparison uses several outputs, so it can't apply to every output", hint)
    if section.method == "detections" and not (comparison.scores or "score" in (comparison.columns or ())):
        hint = "Give `scores: OUTPUT`; or, if one output has it all, `columns: x1 y1 x2 y2 score label`."
        raise BadInput("this comparison needs the detections' scores", hint)
    return comparison


def _columns(typed: list[str], method: Method) -> tuple[str, ...]:
    for name in typed:
        if name not in COLUMNS[method]:
            raise BadInput(f"unknown column '{name}'", suggest(name, COLUMNS[method]))
    needed = list(BOXES.values()) if method == "detections" else [("x", "y")]
    if not any(set(each) <= set(typed) for each in needed):
        choices = "; ".join(" ".join(sorted(each)) for each in needed)
        raise BadInput("`columns` lacks a coordinate", f"It needs one of: {choices}. Write _ for any other.")
    return tuple(typed)
