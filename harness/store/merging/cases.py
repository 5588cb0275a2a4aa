"""Checks that a case's name means the same model and inputs in every run that is merged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from harness.domain.results import CaseInfo
from harness.errors import BadInput
from harness.store.portable import Origin, PortableRun

PARTS = {
    "model": "the model",
    "inputs": "the inputs",
    "expected": "the expected values",
    "files": "the files beside the model",
    "further_sets": "the input sets after the first",
}
SHOWN_DIGITS = 12


def shared_cases(sources: Sequence[PortableRun]) -> dict[str, CaseInfo]:
    """Return the merged run's record of each case. Raise BadInput if the runs disagree about one."""
    holders: dict[str, list[PortableRun]] = defaultdict(list)
    origins: dict[str, set[Origin]] = defaultdict(set)
    for source in sources:
        # A case that could not be read has no record. It has no verdict either, so it needs no check.
        recorded = source.run.header.cases
        for name in {
            cell.case for cell in source.run.cells if cell.case in recorded or cell.status != "unavailable"
        }:
            holders[name].append(source)
        for cell in source.run.cells:
            origins[cell.case].add(source.origins[cell.id])
    cases = {}
    for name, runs in sorted(holders.items()):
        unrecorded = [each for each in runs if name not in each.run.header.cases]
        if not unrecorded:
            cases[name] = _agreed(name, runs)
        elif len(origins[name]) > 1 and len(runs) > 1:
            other = next(each for each in runs if each is not unrecorded[0])
            cause = (
                f"{unrecorded[0].label} does not record the model and inputs of case '{name}', "
                f"so they can't be checked against {other.label}"
            )
            raise BadInput(cause, "Finish that run with `infermatrix run --resume`.")
    return cases


def _agreed(name: str, runs: Sequence[PortableRun]) -> CaseInfo:
    """Return one record for a case whose hashes are equal in all the runs, with the notes of them all."""
    infos = [each.run.header.cases[name] for each in runs]
    for other, info in zip(runs, infos, strict=True):
        if info.hashes != infos[0].hashes:
            cause = (
                f"case '{name}' is not the same in {runs[0].label} and {other.label}: "
                f"they differ in {_differences(infos[0].hashes, info.hashes)}"
            )
            raise BadInput(
                cause, "Run both with the same files, seed and shapes, or rename one of the cases."
            )
    infos.sort(key=lambda info: (info.model, info.notes))
    notes = [note for info in infos for note in info.notes]
    notes += sorted(
        f"some cells are from run {each.name}, which did not finish"
        for each in runs
        if each.run.header.finished is None
    )
    return infos[0].model_copy(update={"notes": list(dict.fromkeys(notes))})


def _differences(first: Mapping[str, str], second: Mapping[str, str]) -> str:
    keys = [key for key in {**first, **second} if first.get(key) != second.get(key)]
    # The hash of the further sets covers the model too.
    if any(key.startswith(("model", "files")) for key in keys):
        keys = [key for key in keys if key != "further_sets"]
    digests = {key: [each.get(key, "none")[:SHOWN_DIGITS] for each in (first, second)] for key in keys}
    return " and ".join(f"{_part(key)} ({' against '.join(pair)})" for key, pair in digests.items())


def _part(key: str) -> str:
    return f"the {key.removeprefix('model.')} model" if key.startswith("model.") else PARTS.get(key, key)
