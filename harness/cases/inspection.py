"""Checking a plan's files without running or downloading anything."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import harness
from harness.domain.plan import CaseSpec, Plan
from harness.domain.sources import files_of
from harness.errors import BadInput
from harness.files import hash_values, write_atomically


def inspect_cases(
    plan: Plan,
    scratch: Callable[[], AbstractContextManager[Path]],
    notes: Path,
    warn: Callable[[str], None],
) -> None:
    """A note that the same files passed before spares the import of numpy, which is most of the time."""
    specs = [spec for spec in plan.cases.values() if not spec.addresses]
    note = notes / f"inspected-{hash_values(harness.__version__, str(plan.source))[:16]}.json"
    with suppress(OSError, ValueError, TypeError):
        paths, state = json.loads(note.read_bytes())
        if state == _state_of(specs, paths):
            return
    from harness.cases.prepare import prepare_case

    paths, is_whole = [], True
    with scratch() as folder:
        for spec in specs:
            try:
                case = prepare_case(spec, folder / "case", folder)
                models = [
                    path for each in (case.model, *case.other_models) for path in (each.path, *each.weights)
                ]
                tensors = [
                    files_of(source) for each in spec.input_sets for source in (each.inputs, each.expected)
                ]
                paths += map(str, (*models, *spec.files, *(path for each in tensors for path in each)))
            except BadInput as error:
                if not spec.is_found or len(plan.cases) == 1:
                    raise
                warn(f"{spec.name} will be unavailable: {error.cause}")
                is_whole = False
            shutil.rmtree(folder / "case", ignore_errors=True)
    # What is in a folder can change without the folder's changing.
    if is_whole and not any(map(os.path.isdir, paths)):
        write_atomically(note, json.dumps([paths, _state_of(specs, paths)]))


def _state_of(specs: list[CaseSpec], paths: Iterable[str]) -> str:
    files = [(each.st_ino, each.st_size, each.st_ctime_ns) for each in map(os.stat, (__file__, *paths))]
    return hash_values(repr(specs), files)
