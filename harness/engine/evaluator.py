"""The vote of ONNX's reference evaluator. It is slow, so it has a time limit and its vote is cached."""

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
from harness.domain.job import job_for
from harness.domain.results import Failure
from harness.envs.cache import disk_usage
from harness.errors import Unavailable
from harness.execution.base import Backend
from harness.files import code_fingerprint, hash_files, hash_values
from harness.judge.vote import Vote, vote_from
from harness.log import LOG

TIMEOUT_S = 60.0
VOTE_FILE = "vote.json"


def evaluator_vote(case: Case, backend: Backend) -> Vote:
    """Return the evaluator's outputs for a case, or its reason for giving none."""
    voter = f"ONNX's evaluator {version('onnx')}"
    timeout_s = min(TIMEOUT_S, case.spec.timeout_s)
    second = hash_files((case.second_inputs or {}).values())
    code = code_fingerprint("worker", "judge")
    key = hash_values(voter, version("numpy"), code, case.hashes, second, timeout_s)
    folder = backend.cache.references / key[:32]
    if folder.exists():
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            vote = _read(voter, folder)
            LOG.info("reused the vote of %s on %s", voter, case.spec.name)
            return vote
        # A damaged entry would stand in the way of the new one.
        shutil.rmtree(folder, ignore_errors=True)
    try:
        with backend.timing_lock.hold(alone=False):
            outcome = backend.evaluator.run(replace(job_for(case, "cpu", {}, "once"), timeout_s=timeout_s))
    except Unavailable as error:
        return Vote(voter, abstention=error.cause)
    vote = vote_from(voter, outcome, case)
    if outcome.failure is not None and not _follows_from_content(outcome.failure):
        return vote
    _write(vote, outcome.folder / "vote", folder)
    backend.cache.note_size(disk_usage([folder]))
    return vote


def _follows_from_content(failure: Failure) -> bool:
    """Return whether a failure would happen again with any copy of the model and its inputs.

    A kill or a full disk may not. A refusal to load can depend on where the files lie, and costs little.
    """
    return failure.kind == "timeout" or (failure.kind == "exception" and failure.stage == "infer")


def _write(vote: Vote, draft: Path, folder: Path) -> None:
    def copied(files: Mapping[str, Path]) -> dict[str, tuple[str, str]]:
        copies = {name: Path(shutil.copy(path, draft)) for name, path in files.items()}
        return {name: (path.name, hash_files([path])) for name, path in copies.items()}

    draft.mkdir()
    record = {
        "outputs": copied(vote.outputs),
        "second_outputs": copied(vote.second_outputs),
        "abstention": vote.abstention,
        "refused_inputs": vote.refused_inputs,
    }
    (draft / VOTE_FILE).write_text(json.dumps(record), encoding="utf-8")
    folder.parent.mkdir(exist_ok=True)
    # This fails if another run got there first, with the same values.
    with suppress(OSError):
        draft.rename(folder)


def _read(voter: str, folder: Path) -> Vote:
    def checked(files: dict[str, Any]) -> dict[str, Path]:
        if any(hash_files([folder / filename]) != digest for filename, digest in files.values()):
            raise ValueError("a cached tensor has changed")
        return {name: folder / filename for name, (filename, _) in files.items()}

    record = json.loads((folder / VOTE_FILE).read_bytes())
    outputs, second_outputs = checked(record["outputs"]), checked(record["second_outputs"])
    return Vote(voter, outputs, second_outputs, record["abstention"], record["refused_inputs"])
