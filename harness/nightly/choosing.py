"""Choosing the two runs that `diff` compares."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from itertools import islice
from pathlib import Path

from harness.domain.results import Run
from harness.errors import BadInput, Location
from harness.nightly.history import History
from harness.store.archive import Limits
from harness.store.history import MOST_NIGHTS, Warn, earlier_folders, finished_headers, whole_runs
from harness.store.opening import find_archive, opened_run
from harness.store.reader import find_run, read_run


def chosen_runs(
    typed: Sequence[str], results: Path, limits: Limits, stack: ExitStack, warn: Warn
) -> tuple[Run, Run, History]:
    """Return the old run, the new run, and the runs before the old one.

    A run that is named alone is the old one, unless it is the newest. `stack` keeps an archive unpacked.
    """
    warn = cache(warn)
    named = [_named(each, results, limits, stack, warn) for each in typed]
    newest = whole_runs((folder for folder, _ in finished_headers(results, warn)), warn)
    new = named[1] if named[1:] else next(newest, None)
    if new is None:
        raise BadInput(
            "there is no finished run here", "`infermatrix run` makes one.", Location(str(results))
        )
    if len(named) == 1 and named[0].folder == new.folder:
        new, named = named[0], []
    if named:
        return named[0], new, History(islice(earlier_folders(named[0], warn), MOST_NIGHTS))
    folders = earlier_folders(new, warn)
    if (old := next(whole_runs(folders, warn), None)) is None:
        cause = f"there is no earlier run of {Path(new.header.source).name} to compare with"
        raise BadInput(cause, "Run it again, or name two runs.", Location(str(results)))
    return old, new, History(islice(folders, MOST_NIGHTS))


def _named(typed: str, results: Path, limits: Limits, stack: ExitStack, warn: Warn) -> Run:
    if find_archive(typed, results) is not None:
        source = stack.enter_context(opened_run(typed, results, limits, warn))
        return source.run.model_copy(update={"folder": source.label})
    run = read_run(find_run(typed, results))
    if run.header.finished is None:
        warn(f"{run.folder} did not finish, so the cells that it lacks are listed as new or gone")
    return run
