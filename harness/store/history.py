"""Finds the earlier runs in a results folder. A damaged run is skipped, with a warning that names it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from harness.domain.results import Run, RunHeader
from harness.errors import BadInput
from harness.store.reader import HEADER_FILE, UnknownSchema, find_run, read_header, read_run, run_folders

NIGHT_FILE = "changes.json"
"""A nightly run writes this file last. If it is missing, the run's changes may not have been reported."""
MOST_NIGHTS = 30
RUN_NAME = re.compile(r"\d{8}-\d{6}-\d{6}-[0-9a-f]{4}")
Warn = Callable[[str], None]


def finished_headers(
    results: Path, warn: Warn, before: Path | None = None
) -> Iterator[tuple[Path, RunHeader]]:
    """Yield the finished runs, newest first. Merged runs are left out, since their cells are older."""
    named = [each for each in results.resolve().glob("*") if RUN_NAME.fullmatch(each.name)]
    for folder in sorted({*run_folders(results), *named}, reverse=True):
        # An empty folder belongs to a run that has only just started.
        if (before is not None and folder.name >= before.name) or not any(folder.glob("[!.]*")):
            continue
        try:
            header = read_header(folder)
        except BadInput as error:
            warn(skipping(folder, error))
            continue
        if header.finished and not header.merged_from:
            yield folder, header


def whole_runs(folders: Iterator[Path], warn: Warn) -> Iterator[Run]:
    """Read each run in turn, and skip those that are damaged."""
    for folder in folders:
        try:
            yield read_run(folder)
        except BadInput as error:
            warn(skipping(folder, error))


def is_complete(folder: Path, header: RunHeader) -> bool:
    """Return False for a nightly run that stopped before it had written its changes."""
    return not header.nightly or (folder / NIGHT_FILE).is_file()


def is_same_source(old: RunHeader, new: RunHeader) -> bool:
    """Return whether two runs are of the same matrix, even if the project has moved, as it does in CI."""
    if old.source == new.source:
        return True
    is_alike = Path(old.source).name == Path(new.source).name and not old.cases.keys().isdisjoint(new.cases)
    return is_alike and not os.path.exists(old.source)


def earlier_folders(run: Run, warn: Warn, nights_only: bool = False) -> Iterator[Path]:
    """Yield the folders of the earlier runs of the same source, newest first."""
    own = Path(run.folder)
    for folder, header in finished_headers(own.parent, warn, before=own):
        if (
            is_same_source(header, run.header)
            and is_complete(folder, header)
            and (header.nightly or not nights_only)
        ):
            yield folder


def history_of(run: Run, warn: Warn) -> Iterator[Run]:
    """Yield the recent runs of the same source, oldest first. Nothing is read until it is needed."""
    folders = list(islice(earlier_folders(run, warn, run.header.nightly), MOST_NIGHTS))
    yield from whole_runs(reversed(folders), warn)


def newest_whole(typed: str | None, results: Path, warn: Warn) -> Run:
    """Return the run that the user named, or else the newest readable run in a results folder."""
    newest = find_run(typed, results)
    is_named = typed is not None and Path(typed).name in (newest.name, HEADER_FILE, "")
    older = [] if is_named else [each for each in run_folders(newest.parent) if each < newest]
    try:
        return read_run(newest)
    except BadInput as error:
        if is_named or not older or isinstance(error, UnknownSchema):
            raise
        warn(skipping(newest, error))
        if (run := next(whole_runs(iter(older), warn), None)) is None:
            raise
        return run


def skipping(folder: Path, error: BadInput) -> str:
    """Return the warning for a run that can't be read."""
    where = Path(error.where.source).name if error.where else folder.name
    return f"skipping the run {folder}: " + (
        error.cause if where == folder.name else f"{where}: {error.cause}"
    )
