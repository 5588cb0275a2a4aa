"""Copy an ONNX model whose external data is reached through links.

To stop a model from reading files outside its folder, ONNX and recent runtimes refuse weights that are
symbolic or hard links. Hugging Face's cache, DVC, Nix and Bazel all store files that way.
"""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from harness.domain.case import Case, Model
from harness.domain.model_formats import ONNX
from harness.errors import BadInput


def without_links(case: Case, folder: Path) -> Case:
    """Return the case with models that every runtime can read. Any copy that this takes goes in `folder`."""
    model, *others = (_plain(each, folder) for each in (case.model, *case.other_models))
    further = (replace(each, model=model) if model.originals else each for each in case.further_sets)
    return replace(case, model=model, other_models=tuple(others), further_sets=tuple(further))


def _plain(model: Model, folder: Path) -> Model:
    if model.format != ONNX or not model.weights:
        return model
    names = [path.relative_to(model.path.parent) for path in (model.path, *model.weights)]
    home = model.path.parent.resolve()
    is_linked = any((home / name).resolve() != home / name for name in names)
    if not is_linked and all(path.stat().st_nlink == 1 for path in model.weights):
        return model
    try:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(home / name, folder / name)
    except OSError as error:
        cause = f"{model.path} or its weights are links, and can't be copied to {folder}: {error.strerror}"
        raise BadInput(cause, "Make room there, or replace the links with the files themselves.") from None
    path, *weights = (folder / name for name in names)
    return replace(model, path=path, weights=tuple(weights), originals=(model.path, *model.weights))
