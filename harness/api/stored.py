"""`load_run`, and the other operations on stored runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.api.arguments import Count, StrPath, checks_arguments
from harness.api.progress import current_progress
from harness.api.results import Run, public_run
from harness.domain import results as records
from harness.store.archive import SUFFIX, Limits, write_archive
from harness.store.history import newest_whole
from harness.store.opening import find_archive, opened_run

MAX_MIB, MAX_ENTRIES = 4096, 200_000


@checks_arguments
def load_run(
    folder: StrPath | None = None,
    *,
    results: StrPath = "results",
    max_mib: Count = MAX_MIB,
    max_entries: Count = MAX_ENTRIES,
) -> Run:
    """Read a stored run from its folder, its name in `results`, or an archive. The default is the newest.

    `max_mib` and `max_entries` limit what an archive may expand to.
    """
    typed = None if folder is None else os.fspath(folder)
    with open_run(typed, Path(results), Limits(max_mib, max_entries)) as (run, archive):
        # An archive's unpacked files are about to be removed.
        changes = {"folder": archive, "cells": list(run.cells)} if archive else {}
        return public_run(run.model_copy(update=changes))


@contextmanager
def open_run(typed: str | None, results: Path, limits: Limits) -> Iterator[tuple[records.Run, str | None]]:
    """Yield a stored run, and the path of its archive if it has one. Its files last as long as the block."""
    warn = current_progress().warn
    if find_archive(typed, results) is None:
        yield newest_whole(typed, results, warn), None
        return
    with opened_run(typed, results, limits, warn) as source:
        yield source.run, source.label


def export(typed: str | None, out: Path | None, results: Path, limits: Limits) -> Path:
    """Pack a stored run into an archive, and return the archive's path."""
    with opened_run(typed, results, limits, current_progress().warn) as source:
        out = out or Path(source.name + SUFFIX)
        write_archive(source, out)
    return out.resolve()


def merge(typed: Sequence[str], results: Path, limits: Limits) -> records.Run:
    """Join stored runs or archives into a new run in `results`."""
    from harness.store.merging.folder import merge_runs

    warn = current_progress().warn
    with ExitStack() as stack:
        runs = [stack.enter_context(opened_run(each, results, limits, warn)) for each in dict.fromkeys(typed)]
        return merge_runs(runs, results, warn)
