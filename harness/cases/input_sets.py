"""Write each input set of a case, with its expected outputs, as `.npy` files."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.cases.fitting import check_shared_axes, fit_expected, fit_inputs
from harness.cases.generate import BLOCK, generate_inputs, names_to_vary, varied
from harness.cases.tensors.common import Tensors
from harness.cases.tensors.files import TensorReader
from harness.domain.case import Case, Model, Tensor, describe_shape, open_tensor
from harness.domain.plan import CaseSpec
from harness.domain.sources import InputSet, TensorSource, files_of
from harness.errors import BadInput, placing
from harness.files import hash_files, hash_values


def reading(spec: CaseSpec, key: str) -> AbstractContextManager[None]:
    """Return a context in which any BadInput points to the line of `key` in the case."""
    return placing(spec.where(key))


@dataclass
class SetWriter:
    """Turns the input sets of one case into files.

    Each tensor is freed once it is saved, since it may be large.
    """

    spec: CaseSpec
    model: Model
    signature: Model
    folder: Path
    hashes: Mapping[str, str]
    written: int = 0

    def cases(self, given: InputSet) -> list[Case]:
        """Return one Case for each set of tensors in `given`. Most files hold one set."""
        notes: list[str] = []
        reader = TensorReader("inputs", self.signature.inputs, notes)
        inputs = self._inputs(given, reader)
        with reading(self.spec, "expected"):
            expected = self._expected(given, inputs, notes)
        photo = None
        if reader.pictures:
            reader.pictures[0].save(photo := self._new_file(".png"))
        model = self.model
        if not model.format.has_signature:
            # A single unnamed array is matched to the only output, whatever its name.
            lone = ("output_0",) if list(expected[0]) == ["output_0"] else ()
            is_sorted = isinstance(given.inputs, Path) and given.inputs.suffix == ".safetensors"
            has_order = not is_sorted or self.signature.format.has_signature
            self.model = replace(model, output_names=model.output_names or lone, inputs_have_order=has_order)
        label = ", ".join(path.name for path in files_of(given.inputs)[:1]) or f"seed {given.seed}"
        return [
            self._case(
                files, right, notes, photo, label if len(inputs) == 1 else f"{label}, set {position + 1}"
            )
            for position, (files, right) in enumerate(zip(inputs, expected, strict=True))
        ]

    def _inputs(self, given: InputSet, reader: TensorReader) -> list[dict[str, Path]]:
        spec, notes = self.spec, reader.notes
        with reading(spec, "generate" if spec.generate and not spec.shapes else "shapes"):
            only = None if given.inputs is None else spec.generate.keys()
            made = generate_inputs(self.signature, spec.shapes, given.seed, spec.generate, only)
        if made:
            shapes = ", ".join(f"{name} {describe_shape(tensor.shape)}" for name, tensor in made.items())
            notes.append(f"inputs were generated with seed {given.seed}: {shapes}")
        elif given.inputs is None and self.signature.format.is_pytorch:
            hint = "Give `inputs`, or `shapes` such as {x: [1, 3, 224, 224]} (--shape x=1,3,224,224)."
            raise BadInput("a PyTorch model does not declare its inputs", hint, spec.where("module"))
        with reading(spec, "shapes" if given.inputs is None else "inputs"):
            sets = [made]
            if given.inputs is not None:
                source = _name(given.inputs)
                sets = [
                    fit_inputs({**each, **made}, self.signature, source, notes)
                    for each in reader.read(given.inputs)
                ]
            for tensors in sets:
                check_shared_axes(tensors, self.signature)
        return list(map(self._save, sets))

    def _expected(
        self, given: InputSet, inputs: list[dict[str, Path]], notes: list[str]
    ) -> list[dict[str, Path]]:
        if given.expected is None:
            return [{} for _ in inputs]
        if given.inputs is None and inputs[0]:
            raise BadInput("`expected` is given without `inputs`", "Give the inputs that it belongs to.")
        sets = TensorReader("expected", self.signature.outputs, notes).read(given.expected)
        if len(sets) != len(inputs):
            cause = f"{_name(given.expected)} holds {len(sets)} sets of outputs, for {len(inputs)} of inputs"
            raise BadInput(cause, "Save both from one run.")
        names = self.spec.outputs
        return [
            self._save(fit_expected(each, self.signature, _name(given.expected), notes, names))
            for each in sets
        ]

    def _case(
        self,
        inputs: dict[str, Path],
        expected: dict[str, Path],
        notes: list[str],
        photo: Path | None,
        label: str,
    ) -> Case:
        hashes = {**self.hashes, "inputs": _hash_tensors(inputs)}
        hashes |= {"expected": _hash_tensors(expected)} if expected else {}
        second: dict[str, Path] = {}
        for name in names_to_vary({name: open_tensor(path) for name, path in inputs.items()}):
            second |= self._save({name: varied(name, open_tensor(inputs[name]))})
        second_inputs = {**inputs, **second} if second else None
        scale = input_scale(inputs)
        return Case(
            self.spec,
            self.model,
            inputs,
            second_inputs,
            expected,
            scale,
            hashes,
            tuple(notes),
            photo=photo,
            label=label,
        )

    def _new_file(self, suffix: str) -> Path:
        if not self.written:
            self.folder.mkdir(parents=True, exist_ok=True)
        self.written += 1
        return self.folder / f"{self.written}{suffix}"

    def _save(self, tensors: Tensors) -> dict[str, Path]:
        """Save tensors in numbered files, because a tensor's name may not be a valid file name."""
        files = {name: self._new_file(".npy") for name in tensors}
        for name, tensor in tensors.items():
            np.save(files[name], np.asarray(tensor), allow_pickle=False)
        return files


def input_scale(inputs: Mapping[str, Path]) -> float:
    """Return the largest finite magnitude among the float inputs, or 1 if that is zero."""
    return max(map(_largest, map(open_tensor, inputs.values())), default=0.0) or 1.0


def _largest(tensor: Tensor) -> float:
    flat = tensor.reshape(-1)
    blocks = (
        flat[start : start + BLOCK] for start in range(0, flat.size if flat.dtype.kind == "f" else 0, BLOCK)
    )
    return max((float(np.abs(each).max(where=np.isfinite(each), initial=0)) for each in blocks), default=0.0)


def _name(source: TensorSource) -> str:
    return ", ".join(path.name for path in files_of(source)) or "the matrix"


def _hash_tensors(files: Mapping[str, Path]) -> str:
    return hash_values({name: hash_files([path]) for name, path in files.items()})
