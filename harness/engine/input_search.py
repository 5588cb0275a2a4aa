"""Looking for generated inputs that a model accepts, after the default ones gave no reference."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness.cases.generate import generate_inputs
from harness.cases.other_inputs import other_specs
from harness.domain.case import Case
from harness.domain.plan import CaseSpec
from harness.domain.reference import Reference
from harness.engine.voters import Voters, voting_frameworks
from harness.errors import BadInput
from harness.frameworks.base import Framework
from harness.judge.vote import Vote, is_all_nan

SEARCH_S = 120.0


def needs_other_inputs(case: Case, reference: Reference) -> bool:
    """Return whether the generated inputs were refused, or made an output all NaN."""
    is_generated = case.model.format.has_signature and all(
        each.inputs is None for each in case.spec.input_sets
    )
    return is_generated and (
        reference.inputs_give_nan or (reference.inputs_in_doubt and not reference.outputs)
    )


def search_inputs(case: Case, voters: Voters, scratch: Path) -> CaseSpec | None:
    """Return the case with the first shapes and values that work in the first voter to load the model."""
    for framework in voting_frameworks(case.model.format):
        vote = voters.newest(framework, case, "once")
        if vote.refused_inputs or vote.outputs:
            break
    else:
        return None
    deadline = time.monotonic() + SEARCH_S
    for spec in other_specs(case.spec, case.model, vote.abstention or ""):
        # BadInput means that these inputs would be too large.
        with suppress(BadInput), TemporaryDirectory(dir=scratch) as folder:
            vote = _try(spec, case, framework, voters, Path(folder))
            if vote.outputs and not any(is_all_nan(path, case) for path in vote.outputs.values()):
                return spec
        if time.monotonic() > deadline:
            break
    return None


def _try(spec: CaseSpec, case: Case, framework: Framework, voters: Voters, folder: Path) -> Vote:
    tensors = generate_inputs(case.model, spec.shapes, spec.seed, spec.generate, None)
    files = {name: folder / f"{position}.npy" for position, name in enumerate(tensors)}
    for name, tensor in tensors.items():
        np.save(files[name], tensor, allow_pickle=False)
    return voters.newest(framework, replace(case, inputs=files, second_inputs=None), "once")
