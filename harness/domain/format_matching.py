"""For a case with models in several formats, picks a framework's model and renames the tensors to match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from harness.domain.case import Case, Model, TensorSpec
from harness.domain.model_formats import ONNX, ModelFormat
from harness.domain.plan import Settings
from harness.domain.reference import Reference

Value = TypeVar("Value")


def model_for(case: Case, formats: Sequence[ModelFormat], settings: Settings) -> Model:
    """Return the case's model in the first of `formats` that it has, or else its main model.

    A config that sets `model_format` converts from ONNX, so it prefers the ONNX model.
    """
    order = (ONNX, *formats) if "model_format" in settings else formats
    models = (case.model, *case.other_models)
    return next((model for each in order for model in models if model.format == each), case.model)


def in_format(case: Case, reference: Reference, model: Model) -> tuple[Case, Reference]:
    """Return the case and its reference with the input and output names that `model` uses."""
    if model is case.model:
        return case, reference
    given = case.model.inputs or [TensorSpec(name, None, None) for name in case.inputs]
    made = case.model.outputs or [TensorSpec(name, None, None) for name in reference.outputs]
    inputs, outputs = _paired(given, model.inputs), _paired(made, model.outputs)
    return _renamed_case(case, model, inputs, outputs), _renamed_reference(reference, outputs)


def _paired(first: Sequence[TensorSpec], second: Sequence[TensorSpec]) -> dict[str, str]:
    """Map the names that only `first` has to those that only `second` has.

    They are taken in order, and each is paired with the first remaining tensor of a compatible shape.
    """
    ours, theirs = (
        [spec for spec in specs if not spec.optional and spec.name not in {each.name for each in others}]
        for specs, others in ((first, second), (second, first))
    )
    pairs = {}
    for spec in ours[: len(theirs)]:
        partner = next((each for each in theirs if _shapes_compatible(spec, each)), theirs[0])
        pairs[spec.name] = partner.name
        theirs.remove(partner)
    return pairs


def _shapes_compatible(first: TensorSpec, second: TensorSpec) -> bool:
    if first.shape is None or second.shape is None:
        return True
    axes = zip(first.shape, second.shape, strict=False)
    return len(first.shape) == len(second.shape) and all(
        a == b or {type(a), type(b)} != {int} for a, b in axes
    )


def _renamed(values: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
    return {names.get(name, name): value for name, value in values.items()}


def _renamed_case(case: Case, model: Model, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> Case:
    comparisons = {name: each.renamed(outputs) for name, each in _renamed(case.spec.compare, outputs).items()}
    return replace(
        case,
        spec=replace(case.spec, compare=comparisons),
        model=model,
        other_models=(),
        is_another_format=True,
        inputs=_renamed(case.inputs, inputs),
        second_inputs=case.second_inputs and _renamed(case.second_inputs, inputs),
        expected=_renamed(case.expected, outputs),
        further_sets=tuple(_renamed_case(each, model, inputs, outputs) for each in case.further_sets),
    )


def _renamed_reference(reference: Reference, names: Mapping[str, str]) -> Reference:
    return replace(
        reference,
        outputs=_renamed(reference.outputs, names),
        second_outputs=_renamed(reference.second_outputs, names),
        sole_sources=_renamed(reference.sole_sources, names),
        independent_outputs=tuple(_renamed(each, names) for each in reference.independent_outputs),
        further_sets=tuple(_renamed_reference(each, names) for each in reference.further_sets),
    )
