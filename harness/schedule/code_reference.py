"""The reference for a script or a PyTorch model: its own run on the CPU, in one of its own environments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness import versions
from harness.domain.case import Case, Reference, open_tensor
from harness.domain.outcome import job_for
from harness.domain.plan import Cell, EnvironmentSpec, Settings
from harness.errors import Unavailable
from harness.frameworks import FRAMEWORKS
from harness.frameworks.pytorch import TORCH
from harness.judge.vote import Ballot, absent, ballot_from, trust_alone
from harness.schedule.lab import Lab


@dataclass(frozen=True)
class Home:
    environment: EnvironmentSpec
    settings: Settings
    config: str = "default"


def code_reference(case: Case, homes: Iterable[Home], lab: Lab) -> Reference:
    """From the first in which it runs."""
    ballots, adapter = [], None if case.model.format == "script" else TORCH.adapter
    found, has_raised = [], False
    for home in homes:
        try:
            station = lab.station(home.environment)
            outcome = station.run(replace(job_for(case, "cpu", home.settings, "repeat"), adapter=adapter))
        except Unavailable as error:
            ballots.append(absent("its environment", error))
            continue
        config = "" if home.config == "default" else f" with config {home.config}"
        voter = f"{lab.named(station)}{config}"
        description = f"{voter} on the CPU, alone: nothing else runs this script"
        if adapter:
            description = voter = f"eager PyTorch {station.info.packages.get('torch', '')} on the CPU"
        ballots.append(ballot_from(voter, outcome, case))
        has_raised = has_raised or (outcome.failure is not None and outcome.failure.kind == "exception")
        if ballots[-1].abstention is None:
            reference, seen = trust_alone(ballots[-1], description, case), outcome.observation
            found.append(replace(reference, precision=seen.precision, weights=seen.weights))
            if not _is_blank(reference):
                return found[-1]
    if found:
        return found[0]
    ballot = ballots[0] if ballots else Ballot("no environment", abstention="can run it")
    return replace(trust_alone(ballot, "", case), code_in_doubt=bool(adapter) and has_raised)


def _is_blank(reference: Reference) -> bool:
    """Nothing but zeros or NaN may be the very fault that is looked for, so an older release is asked."""
    tensors = map(open_tensor, reference.outputs.values())
    return all(each.dtype.kind == "f" and (not each.any() or np.isnan(each).all()) for each in tensors)


def homes_of(case: Case, cells: Sequence[Cell], trusted: Cell | None) -> Iterator[Home]:
    """The trusted release's, and then the newest first. For a module, PyTorch's come before a converter's."""
    is_script = case.model.format == "script"
    own = [
        cell
        for cell in cells
        if cell.case == case.spec.name and (is_script or "module" in FRAMEWORKS[cell.framework].formats)
    ]
    own.sort(key=lambda cell: (cell.config != "default", cell.device != "cpu"))
    own.sort(
        key=lambda cell: (cell.framework == TORCH.name, versions.sort_key(cell.version or cell.requested)),
        reverse=True,
    )
    tried = []
    for cell in [trusted, *own] if trusted else own:
        homes = [Home(cell.environment, TORCH.plainest)]
        if is_script:
            # A script may refuse keys that it does not know.
            plainest = FRAMEWORKS[cell.framework].plainest_for("script", cell.settings)
            homes = [Home(cell.environment, each, cell.config) for each in (plainest, cell.settings)]
        for home in homes:
            if home not in tried:
                tried.append(home)
                yield home
