"""From a case as written to the files that a worker and the judge use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness.cases.files import check_file
from harness.cases.fitting import check_together, fit_expected, fit_inputs
from harness.cases.generate import generate_inputs, vary_inputs
from harness.cases.models import open_model
from harness.cases.tensor_files import read_tensors
from harness.domain.case import Case, Model, Tensor, describe_shape
from harness.domain.plan import CaseSpec
from harness.errors import BadInput
from harness.hashing import hash_files, hash_values


def prepare_case(spec: CaseSpec, folder: Path, downloads: Path) -> Case:
    notes: list[str] = []
    with _reading(spec, "model"):
        model = open_model(spec.model, downloads)
    with _reading(spec, "files"):
        for path in spec.files:
            check_file(path, "the file")
    hashes = {"model": hash_files([model.path, *model.weights])}
    if exotic := [each.name for each in model.inputs if each.dtype is None and not each.optional]:
        obstacle = f"input '{exotic[0]}' is not a tensor of a type that numpy has"
        return Case(spec, model, {}, None, {}, 1.0, hashes, obstacle=obstacle)
    inputs = _inputs(spec, model, notes)
    with _reading(spec, "shapes" if spec.inputs is None else "inputs"):
        check_together(inputs, model)
    expected: dict[str, Tensor] = {}
    if spec.expected is not None:
        with _reading(spec, "expected"):
            if spec.inputs is None and inputs:
                raise BadInput("`expected` is given without `inputs`", "Give the inputs that it belongs to.")
            expected = fit_expected(
                read_tensors(spec.expected, "expected"), model, _name(spec.expected), notes
            )
    input_files, expected_files = _save(inputs, folder / "input"), _save(expected, folder / "expected")
    second_files = _save(vary_inputs(inputs), folder / "second")
    hashes["inputs"] = _hash_tensors(input_files)
    if expected:
        hashes["expected"] = _hash_tensors(expected_files)
    if spec.files:
        hashes["files"] = hash_files(spec.files)
    second_inputs = {**input_files, **second_files} if second_files else None
    return Case(
        spec, model, input_files, second_inputs, expected_files, input_scale(inputs), hashes, tuple(notes)
    )


@contextmanager
def _reading(spec: CaseSpec, key: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise error.at(spec.where(key)) from None


def _inputs(spec: CaseSpec, model: Model, notes: list[str]) -> dict[str, Tensor]:
    if spec.inputs is not None:
        with _reading(spec, "inputs"):
            return fit_inputs(read_tensors(spec.inputs, "inputs"), model, _name(spec.inputs), notes)
    with _reading(spec, "shapes"):
        inputs = generate_inputs(model, spec.shapes, spec.seed)
    if inputs:
        shapes = ", ".join(f"{name} {describe_shape(tensor.shape)}" for name, tensor in inputs.items())
        notes.append(f"inputs were generated with seed {spec.seed}: {shapes}")
    return inputs


def _name(source: Path | Mapping[str, Path]) -> str:
    return source.name if isinstance(source, Path) else ", ".join(path.name for path in source.values())


def _save(tensors: Mapping[str, Tensor], folder: Path) -> dict[str, Path]:
    """By position, since a tensor's name may be no file name."""
    folder.mkdir(parents=True)
    files = {name: folder / f"{position}.npy" for position, name in enumerate(tensors)}
    for name, tensor in tensors.items():
        np.save(files[name], tensor, allow_pickle=False)
    return files


def _hash_tensors(files: Mapping[str, Path]) -> str:
    return hash_values({name: hash_files([path]) for name, path in files.items()})


def input_scale(inputs: Mapping[str, Tensor]) -> float:
    floats = [tensor for tensor in inputs.values() if tensor.dtype.kind == "f" and tensor.size]
    return max((float(np.abs(t).max(where=np.isfinite(t), initial=0)) for t in floats), default=0.0) or 1.0
