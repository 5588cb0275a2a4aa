"""What follows a nightly run: comparing it, looking into what broke, writing reports and notifying."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from harness.domain.changes import Diff
from harness.domain.progress import Progress
from harness.domain.results import Run
from harness.errors import BadInput, Location
from harness.files import lock, try_lock, write_atomically
from harness.nightly.comparing import compare_runs
from harness.nightly.history import History
from harness.nightly.recheck import follow_up
from harness.nightly.rerun import Reopener
from harness.nightly.retention import prune
from harness.nightly.speeds import with_speeds
from harness.nightly.webhook import Webhook
from harness.report.changes import is_news
from harness.report.diffs import diff_json, summary_page
from harness.report.html.page import html_page
from harness.report.junit import junit_xml
from harness.store.history import MOST_NIGHTS, NIGHT_FILE, Warn, earlier_folders, history_of, whole_runs


@dataclass(frozen=True)
class NightOptions:
    """The options of `infermatrix nightly` that apply after the run."""

    out: Path
    keep: int
    bisect: bool
    time_budget_s: float | None
    webhook: Webhook | None


@contextmanager
def nightly_lock(results: Path, out: Path, progress: Progress) -> Iterator[None]:
    """Check that the folders can be written, and wait for any other night, which becomes the baseline."""
    for folder, flag in ((results, "--results"), (out, "--out")):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            cause = f"can't write in {folder}: {error.strerror}"
            raise BadInput(cause, "Give a folder that you can write to.", Location(flag)) from None
    held = try_lock(path := results / ".nightly.lock")
    if held is None:
        progress.warn(f"another nightly run is using {results}, so this one waits")
    with held or lock(path):
        yield


def review(run: Run, reopen: Reopener, options: NightOptions, progress: Progress) -> Diff:
    """Compare a run with the last night, write its reports, call the webhook, and remove old nights."""
    folder, warn = Path(run.folder), cache(progress.warn)
    baseline, history = _baseline(run, warn)
    if baseline is None:
        diff = Diff(old=None, new=run.folder, changes=[], fixed_known=run.header.fixed_known)
    else:
        comparison = compare_runs(baseline, run, history)
        diff = with_speeds(comparison, run, reopen, options.time_budget_s)
        diff = follow_up(diff, run, reopen, options.bisect)
    reports = {
        "report.html": html_page(run, history_of(run, warn), diff),
        "junit.xml": junit_xml(run, diff),
        "summary.md": summary_page(run, diff),
    }
    for name, text in reports.items():
        write_atomically(folder / name, text)
    for name, text in {**reports, NIGHT_FILE: diff_json(diff)}.items():
        write_atomically(options.out / name, text)
    told_before = {each.reason or each.where for each in baseline.header.fixed_known} if baseline else set()
    is_newly_fixed = any((each.reason or each.where) not in told_before for each in diff.fixed_known)
    if options.webhook and (is_newly_fixed or any(map(is_news, diff.changes))):
        progress.say("calling the webhook")
        if problem := options.webhook.send(diff, Path(run.header.source).name):
            warn(f"the webhook did not take the message ({problem})")
    write_atomically(folder / NIGHT_FILE, diff_json(diff))
    prune(run, options.keep)
    return diff


def _baseline(run: Run, warn: Warn) -> tuple[Run | None, History]:
    """Return the last whole night or, before there is one, the last run that was started by hand."""
    for nights_only in (True, False):
        folders = earlier_folders(run, warn, nights_only)
        if found := next(whole_runs(folders, warn), None):
            return found, History(islice(folders, MOST_NIGHTS))
    return None, History()
