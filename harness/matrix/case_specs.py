"""The `cases` section."""

from __future__ import annotations

from pathlib import Path

from harness.domain.plan import DEFAULT_TIMEOUT_S, HUB_PREFIX, CaseSpec, UserTolerance
from harness.errors import BadInput
from harness.matrix.document import Document
from harness.matrix.reading import at, check_name, local_path, requirement
from harness.matrix.schema import CaseSection, MatrixFile


def read_case(name: str, matrix: MatrixFile, document: Document) -> CaseSpec:
    section = matrix.cases[name]

    def paths(typed: str | dict[str, str] | None) -> Path | dict[str, Path] | None:
        if isinstance(typed, dict):
            return {tensor: local_path(path, document) for tensor, path in typed.items()}
        return None if typed is None else local_path(typed, document)

    with at(document, "cases", name):
        check_name(name)
        _check_conflicts(section)
    with at(document, "cases", name, "model"):
        is_on_hub = section.model.startswith(HUB_PREFIX)
        if "://" in section.model and not is_on_hub:
            raise BadInput(f"can't fetch '{section.model}'", "Download it and give its path, or use hf://.")
    with at(document, "cases", name, "requirements"):
        requirements = tuple(requirement(typed, document) for typed in section.requirements)
    return CaseSpec(
        name=name,
        model=section.model if is_on_hub else str(local_path(section.model, document)),
        inputs=paths(section.inputs),
        expected=paths(section.expected),
        tolerance=UserTolerance(section.tolerance.rtol, section.tolerance.atol)
        if section.tolerance
        else None,
        seed=section.seed,
        shapes={
            key: value if isinstance(value, int) else tuple(value) for key, value in section.shapes.items()
        },
        requirements=requirements,
        files=tuple(local_path(typed, document) for typed in section.files),
        network=section.network,
        timeout_s=section.timeout or matrix.timeout or DEFAULT_TIMEOUT_S,
        locations={key: document.locate("cases", name, key) for key in CaseSection.model_fields},
    )


def _check_conflicts(section: CaseSection) -> None:
    if section.shapes and section.inputs is not None:
        raise BadInput("`shapes` is for generated inputs, and `inputs` is given", "Remove one of them.")
    if section.reference is not None and section.expected is not None:
        raise BadInput("both `expected` and `reference` say what is right", "Remove one of them.")
