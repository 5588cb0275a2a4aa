"""One night: run, compare, look into what broke, write the reports, and tell."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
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
from harness.nightly.history import Past
from harness.nightly.recheck import follow_up
from harness.nightly.retention import prune
from harness.nightly.speeds import with_speeds
from harness.nightly.webhook import Webhook
from harness.nightly.workbench import Workbench
from harness.report.changes import is_news
from harness.report.diffs import diff_json, summary_page
from harness.report.html.page import html_page
from harness.report.junit import junit_xml
from harness.store.history import MOST_NIGHTS, NIGHT_FILE, Warn, earlier_folders, history_of, whole_runs


@dataclass(frozen=True)
class NightOptions:
    out: Path
    keep: int
    bisect: bool
    time_budget_s: float | None
    webhook: Webhook | None


@contextmanager
def taking_turns(results: Path, out: Path, progress: Progress) -> Iterator[None]:
    """The later of two overlapping runs waits, and so has the earlier for its baseline."""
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


def review(run: Run, workbench: Workbench, options: NightOptions) -> Diff:
    progress, folder = workbench.progress, Path(run.folder)
    warn = cache(progress.warn)
    baseline, past = _baseline(run, warn)
    if baseline is None:
        diff = Diff(old=None, new=run.folder, changes=[], fixed_known=run.header.fixed_known)
    else:
        comparison = compare_runs(baseline, run, past)
        diff = with_speeds(comparison, run, lambda: nullcontext(workbench), options.time_budget_s)
        diff = follow_up(diff, run, workbench, options.bisect)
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


def _baseline(run: Run, warn: Warn) -> tuple[Run | None, Past]:
    """The last whole night. Before there is one, the last run by hand, which may have had only some cells."""
    for nights_only in (True, False):
        folders = earlier_folders(run, warn, nights_only)
        if found := next(whole_runs(folders, warn), None):
            return found, Past(islice(folders, MOST_NIGHTS))
    return None, Past()
