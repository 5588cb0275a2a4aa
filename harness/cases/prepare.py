"""Turn a case, as the matrix describes it, into the files that the worker and the judge read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.cases.downloads import fetch
from harness.cases.files import check_file
from harness.cases.formats import download_folder, open_model
from harness.cases.input_sets import SetWriter, reading
from harness.domain.case import Case, Model
from harness.domain.plan import CaseSpec, is_url
from harness.domain.sources import EVERY_OUTPUT
from harness.errors import BadInput, suggest
from harness.files import hash_files, hash_values

MAX_SETS = 100


def prepare_case(spec: CaseSpec, folder: Path, downloads: Path) -> Case:
    """Open and check a case's models, and write its tensors into `folder`.

    Remote files are fetched into `downloads`. Any fault raises BadInput.
    """
    if spec.fault is not None:
        raise BadInput(spec.fault, "Fix it, or remove the case.")
    with reading(spec, spec.code or "model"):
        model, *others = _open_models(spec, downloads)
    with reading(spec, "files"):
        spec = replace(spec, files=tuple(_files(spec, downloads)))
    with reading(spec, "compare"):
        _check_comparisons(spec, model)
    hashes = {"model": hash_files([model.path, *model.weights])}
    hashes |= {f"model.{each.format.name}": hash_files([each.path, *each.weights]) for each in others}
    hashes |= {"files": hash_files(spec.files)} if spec.files else {}
    if untyped := [each.name for each in model.inputs if each.dtype is None and not each.optional]:
        obstacle = f"input '{untyped[0]}' is not a tensor of a type that numpy has"
        return Case(spec, model, {}, None, {}, 1.0, hashes, obstacle=obstacle)
    if (
        spec.is_found
        and spec.expected
        and (untyped := [each.name for each in model.outputs if each.dtype is None])
    ):
        obstacle = f"output '{untyped[0]}' is not a tensor of a type that numpy has"
        return Case(spec, model, {}, None, {}, 1.0, hashes, obstacle=obstacle)
    # Code declares no inputs or outputs, so they are taken from another format of the network if there is
    # one.
    signature = next((each for each in (model, *others) if each.format.has_signature), model)
    if not model.format.has_signature:
        model = replace(model, output_names=spec.outputs or tuple(each.name for each in signature.outputs))
    writer = SetWriter(spec, model, signature, folder, hashes)
    first, *further = [case for each in spec.input_sets for case in writer.cases(each)]
    if len(further) >= MAX_SETS:
        cause = f"this case has {len(further) + 1} input sets, past the limit of {MAX_SETS}"
        raise BadInput(cause, "Split it.", spec.where("inputs"))
    notes = [note for case in (first, *further) for note in case.notes]
    if any(not each.format.has_signature for each in (model, *others)):
        notes.append(f"this case runs the code in {model.path.name}")
    return replace(
        first,
        hashes={
            **first.hashes,
            **({"further_sets": hash_values([c.hashes for c in further])} if further else {}),
        },
        notes=tuple(dict.fromkeys(notes)),
        other_models=tuple(others),
        further_sets=tuple(further),
    )


def _open_models(spec: CaseSpec, downloads: Path) -> list[Model]:
    """Open each format of the case.

    The one that gives the reference is first: PyTorch, or else a voted one.
    """
    models = [
        open_model(source, downloads, spec.code, spec.remote_files)
        for source in (spec.model, *spec.other_models)
    ]
    formats = [model.format.name for model in models]
    if repeated := [each for each in formats if formats.count(each) > 1]:
        raise BadInput(
            f"two of these models have the same format, {repeated[0]}", "Give each network a case of its own."
        )
    _check_alike([model for model in models if model.format.has_signature])
    return sorted(models, key=lambda model: (not model.format.is_pytorch, model.format.reference != "vote"))


def _check_alike(models: Sequence[Model]) -> None:
    """Raise BadInput unless the models have the same numbers of inputs and outputs."""

    def counts(model: Model) -> str:
        return f"{sum(not each.optional for each in model.inputs)} in and {len(model.outputs)} out"

    for other in models[1:]:
        if counts(other) != counts(models[0]):
            cause = (
                f"{models[0].path.name} has {counts(models[0])}, and {other.path.name} has {counts(other)}"
            )
            raise BadInput(cause, "All the models of a case must be the same network.")


def _files(spec: CaseSpec, downloads: Path) -> list[Path]:
    """List the files under the case's `files` key, expanding folders and downloading URLs."""
    files = []
    for path in spec.files:
        files += sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    for path in files:
        if not path.is_file() or path.suffix.lower() not in (".html", ".htm"):
            check_file(path, "the file")
    if spec.remote_files and not any(map(is_url, (spec.model, *spec.other_models))):
        files += [fetch(address, download_folder([address], downloads)) for address in spec.remote_files]
    return files


def _check_comparisons(spec: CaseSpec, model: Model) -> None:
    """Raise BadInput if `compare` names an unknown output, or names an output twice."""
    known = [output.name for output in model.outputs] or list(spec.outputs)
    named = [
        name for lead, each in spec.compare.items() for name in (lead, *each.partners) if name != EVERY_OUTPUT
    ]
    for name in named:
        if known and name not in known:
            raise BadInput(f"the model has no output '{name}'", suggest(name, known))
        if named.count(name) > 1:
            raise BadInput(
                f"'{name}' is in two comparisons", "A detector's scores and labels go with its boxes."
            )
