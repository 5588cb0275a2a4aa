"""The ballot of ONNX's reference evaluator, which is slow, and so is bounded and cached."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harness.domain.case import Case
from harness.domain.outcome import job_for
from harness.envs.cache import disk_usage
from harness.errors import Unavailable
from harness.hashing import hash_files, hash_values
from harness.judge.vote import Ballot, ballot_from
from harness.schedule.keys import code_fingerprint
from harness.schedule.lab import Lab

TIMEOUT_S = 60.0
BALLOT_FILE = "ballot.json"


def evaluator_ballot(case: Case, lab: Lab) -> Ballot:
    voter = f"ONNX's evaluator {version('onnx')}"
    timeout_s = min(TIMEOUT_S, case.spec.timeout_s)
    second = hash_files((case.second_inputs or {}).values())
    key = hash_values(voter, version("numpy"), code_fingerprint(), case.hashes, second, timeout_s)
    folder = lab.cache.references / key[:32]
    with suppress(OSError, ValueError, KeyError):
        return _read(voter, folder)
    try:
        with lab.quiet.hold(alone=False):
            outcome = lab.evaluator.run(replace(job_for(case, "cpu", {}, "once"), timeout_s=timeout_s))
    except Unavailable as error:
        return Ballot(voter, abstention=error.cause)
    ballot = ballot_from(voter, outcome, case)
    # A kill or a full disk may not happen again.
    if outcome.failure is not None and outcome.failure.kind in ("signal", "unavailable"):
        return ballot
    _write(ballot, outcome.folder / "ballot", folder)
    lab.cache.note_size(disk_usage([folder]))
    return ballot


def _write(ballot: Ballot, draft: Path, folder: Path) -> None:
    def copied(files: Mapping[str, Path]) -> dict[str, tuple[str, str]]:
        copies = {name: Path(shutil.copy(path, draft)) for name, path in files.items()}
        return {name: (path.name, hash_files([path])) for name, path in copies.items()}

    draft.mkdir()
    record = {
        "outputs": copied(ballot.outputs),
        "second_outputs": copied(ballot.second_outputs),
        "abstention": ballot.abstention,
        "refused_inputs": ballot.refused_inputs,
    }
    (draft / BALLOT_FILE).write_text(json.dumps(record), encoding="utf-8")
    folder.parent.mkdir(exist_ok=True)
    # This fails if another run got there first, with the same values.
    with suppress(OSError):
        draft.rename(folder)


def _read(voter: str, folder: Path) -> Ballot:
    def checked(files: dict[str, Any]) -> dict[str, Path]:
        if any(hash_files([folder / filename]) != digest for filename, digest in files.values()):
            raise ValueError("a cached tensor has changed")
        return {name: folder / filename for name, (filename, _) in files.items()}

    record = json.loads((folder / BALLOT_FILE).read_bytes())
    outputs, second_outputs = checked(record["outputs"]), checked(record["second_outputs"])
    return Ballot(voter, outputs, second_outputs, record["abstention"], record["refused_inputs"])
