"""Limiting the disk space that nightly runs take. A run that was started by hand is never touched."""

from __future__ import annotations

import shutil
from pathlib import Path

from harness.domain.results import Run
from harness.errors import BadInput
from harness.store.history import is_complete, is_same_source
from harness.store.reader import read_header, read_run, run_folders

TRASH = ".removing"


def prune(tonight: Run, keep: int) -> None:
    """Remove all but the newest `keep` complete nights of this source. The caller holds the nightly lock."""
    results, kept, has_verdicts = Path(tonight.folder).parent, 0, False
    for folder in run_folders(results):
        try:
            header = read_header(folder)
        except BadInput:
            continue
        if not header.nightly or not is_same_source(header, tonight.header) or folder.is_symlink():
            continue
        # An outage must not push out the last night that judged anything.
        is_needed = not has_verdicts and is_complete(folder, header) and _judged_something(folder)
        has_verdicts = has_verdicts or is_needed
        if is_needed or (is_complete(folder, header) and (kept < keep or folder == Path(tonight.folder))):
            kept += 1
        else:
            # It is moved aside first, so that a kill leaves no half of a run.
            (results / TRASH).mkdir(exist_ok=True)
            folder.rename(results / TRASH / folder.name)
    shutil.rmtree(results / TRASH, ignore_errors=True)


def _judged_something(folder: Path) -> bool:
    try:
        return not read_run(folder).nothing_judged
    except BadInput:
        return False
