"""Describes in sentences what changed between two runs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.domain.changes import Change, Diff, Difference
from harness.domain.status import FAILURES
from harness.report.findings import MESSAGE_LIMIT, fixed_sentence
from harness.report.speed import factor
from harness.report.text import counted, joined, one_line, releases_named, sentence, shortened

MAX_DIFFERENCES = 4
DIGEST = re.compile(r"(?:\S*sha256:)?([0-9a-f]{12})[0-9a-f]{52}")


def is_news(change: Change) -> bool:
    """Return whether a change is worth a notification.

    A new release that behaves like the one before it is not, and neither is a cell that left the matrix.
    """
    is_unreported = change.was is None or change.was_known
    is_new_failure = change.kind == "new" and change.now in FAILURES and is_unreported and not change.known
    return change.regression or is_new_failure or change.kind not in ("new", "gone")


def headline(diff: Diff) -> str:
    """Count the regressions and the changes of each kind, in one sentence."""
    if diff.old is None:
        return "There is no earlier run to compare with, so this one is the baseline."
    if not diff.changes:
        return "No change."
    counts = Counter(change.kind for change in diff.changes)
    listing = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    verdict = counted(len(diff.regressions), "regression") if diff.regressions else "No regression"
    return f"{verdict} ({listing})."


def news(diff: Diff) -> Iterator[str]:
    """Yield a line for each change that is worth a notification, and for each `known` entry that is fixed."""
    yield from (f"{change.kind}: {change_sentence(change)}" for change in filter(is_news, diff.changes))
    yield from map(fixed_sentence, diff.fixed_known)


def change_sentence(change: Change) -> str:
    """Describe one change, with where a bisection placed it and what else differs."""
    parts = [
        _what(change),
        _bisected(change),
        _other_differences(change),
        "It passed when it was run again." if change.by_chance else "",
        "This is a known failure." if change.known else "",
    ]
    return one_line(" ".join(filter(None, parts)))


def difference_words(difference: Difference) -> str:
    """Describe a difference briefly, as in `driver: 535 to 550`."""
    old, new = (DIGEST.sub(r"\1", each or "none") for each in (difference.old, difference.new))
    return f"{difference.what}: {shortened(old, 80)} to {shortened(new, 80)}"


def _what(change: Change) -> str:
    config = "" if change.config == "default" else f" with config {change.config}"
    card = f" ({change.hardware})" if change.hardware and "@" in (change.id or "")[-9:] else ""
    release = f"{change.block} {change.version}" if change.version else change.block
    cell = f"{change.case} in {release}, on {change.device}{card}{config},"
    is_other = change.old_version is not None and change.old_version != change.version
    if change.id is None:
        return f"{cell} is not in the new run."
    if change.speed is not None:
        then = f"in {change.old_version}" if is_other else "in its old environment"
        return f"{cell} is {factor(change.speed)} than {then}, timed side by side."
    # Our reason for `unavailable` is its first line, before a log. A framework puts its cause at the end.
    message = change.message and (
        change.message.partition("\n")[0] if change.now == "unavailable" else change.message
    )
    why = f": {shortened(message, 2 * MESSAGE_LIMIT)}" if message else ""
    if change.kind == "gone":
        return sentence(f"{cell} has lost its device{why}")
    if change.was is None:
        return sentence(f"{cell} is {change.now}{why}")
    if change.was == change.now and change.kind == "changed":
        return sentence(f"{cell} is still {change.now}, but with another symptom{why}")
    if change.was == change.now and change.was_known and not change.known:
        return f"{cell} is {change.now}, as in {change.old_version}, but `known` does not cover it."
    if change.was == change.now:
        return f"{cell} is {change.now}, as in {change.old_version}."
    return sentence(
        f"{cell} is {change.now}, and was {change.was}{f' in {change.old_version}' * is_other}{why}"
    )


def _bisected(change: Change) -> str:
    steps = [
        f"it changes to {each.now} between {each.before} and {each.after}"
        + (f" ({releases_named(each.untested)} untested)" if each.untested else "")
        for each in change.transitions
    ]
    return f"A bisection found that {joined(steps)}." if steps else ""


def _other_differences(change: Change) -> str:
    """Say what else differs. Between two releases the packages always differ, so they are left out."""
    is_same_release = change.version == change.old_version
    shown: Sequence[Difference] = [
        each for each in change.differences if is_same_release or not each.comes_with_release
    ]
    if not shown:
        is_alone = is_same_release and change.kind in ("broke", "fixed")
        return "The recorded hardware and software did not change." if is_alone else ""
    more = [f"{len(shown) - MAX_DIFFERENCES} more"] if shown[MAX_DIFFERENCES:] else []
    return f"These also changed: {'; '.join([*map(difference_words, shown[:MAX_DIFFERENCES]), *more])}."
