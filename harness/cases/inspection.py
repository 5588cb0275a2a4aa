"""Check the local files of a plan for `--dry-run`, without running or downloading anything."""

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
    """Raise BadInput for the first faulty case. A faulty case among several in a folder only gets a warning.

    Success is recorded in the folder `notes`. While the files are unchanged, the check is then skipped, which
    saves the import of numpy and so most of the time.
    """
    specs = [spec for spec in plan.cases.values() if not spec.addresses]
    note = notes / f"inspected-{hash_values(harness.__version__, str(plan.source))[:16]}.json"
    with suppress(OSError, ValueError, TypeError):
        paths, state = json.loads(note.read_bytes())
        if state == _state_of(specs, paths):
            return
    from harness.cases.prepare import prepare_case

    paths, all_passed = [], True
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
                all_passed = False
            shutil.rmtree(folder / "case", ignore_errors=True)
    # A file can change while its folder's timestamp does not, so cases that name folders are not recorded.
    if all_passed and not any(map(os.path.isdir, paths)):
        write_atomically(note, json.dumps([paths, _state_of(specs, paths)]))


def _state_of(specs: list[CaseSpec], paths: Iterable[str]) -> str:
    """Return a hash that changes when a case, one of its files or this module changes."""
    files = [(each.st_ino, each.st_size, each.st_ctime_ns) for each in map(os.stat, (__file__, *paths))]
    return hash_values(repr(specs), files)
