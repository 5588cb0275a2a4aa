"""Describes the result of a bisection in sentences, and in a table of the releases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from harness.domain.investigation import Bisection, ListedRelease, SeriesIdentity, SymptomChange, Transition
from harness.domain.status import UNTESTABLE
from harness.domain.symptoms import WRONG_VALUES
from harness.error_signature import is_like
from harness.report import latency_bisection
from harness.report.findings import MESSAGE_LIMIT, VERBS
from harness.report.pivot import table_title
from harness.report.text import (
    capitalised,
    counted,
    joined,
    milliseconds,
    one_line,
    releases_named,
    sentence,
    shortened,
)

LONGEST_UNTESTED = 3
# For these statuses, a release's `symptom` names the stage that failed, as in "at load".
SYMPTOM_IS_STAGE = ("error", "timeout")
STRIP_HEADERS = ("release", "date", "status", "")


def title_of(series: SeriesIdentity) -> str:
    """Name the case, block, device and config that were searched."""
    config = "" if series.config == "default" else f", config {series.config}"
    return one_line(f"{table_title(series.case, series.block, series.framework)}, {series.device}{config}")


def sentences(found: Bisection) -> list[str]:
    """Return the sentences that say where the series broke and where it was fixed."""
    if found.by_latency:
        return [*latency_bisection.sentences(found), *map(one_line, _untestable(found))]
    tested = [each for each in found.releases if each.status not in (None, *UNTESTABLE)]
    parts = [*([sentence(capitalised(found.doubt))] if found.doubt else []), *_wrong_ends(found)]
    if found.flaky:
        parts += _flaky(found, tested)
    elif tested and (found.answered or not found.wrong_ends):
        parts += _spans(found, tested)
    parts += [_symptom_change(change, found) for change in found.symptom_changes]
    return [one_line(part) for part in (*parts, *_untestable(found))]


def strip(found: Bisection) -> list[list[str]]:
    """Return the rows of the table of releases. A long stretch of untested releases becomes one row."""
    marks = {each.after: _mark(each) for each in found.transitions}
    rows = []
    for is_tested, group in groupby(found.releases, lambda each: each.status is not None):
        releases = list(group)
        if not is_tested and len(releases) > LONGEST_UNTESTED:
            span = f"{releases[0].version} to {releases[-1].version}"
            rows.append(["...", "", "not tested", f"{len(releases)} releases, {span}"])
            continue
        for each in releases:
            rows.append([each.version, each.date or "", _described(each), marks.get(each.version, "")])
    return [list(map(one_line, row)) for row in rows]


def _described(release: ListedRelease) -> str:
    if release.status is None:
        return "not tested"
    if release.median_ms is not None:
        return f"{release.status}  {milliseconds(release.median_ms)} ms"
    if release.symptom in (None, "", WRONG_VALUES):
        return release.status
    return f"{release.status}{' ' if release.status in SYMPTOM_IS_STAGE else ': '}{release.symptom}"


def _symptom_change(change: SymptomChange, found: Bisection) -> str:
    """Say where the symptom changes between two releases that have the same status."""
    status = next(each.status for each in found.releases if each.version == change.after)
    lead = "a failure " if status in SYMPTOM_IS_STAGE else ""
    where = _where(change.before, change.after, change.untested)
    return f"The symptom changes {where}, from {lead}{change.was} to {lead}{change.now}."


def _mark(transition: Transition) -> str:
    if transition.was == "unsupported":
        return "supported from here"
    word = "fixed" if transition.now == "pass" else "broken" if transition.was == "pass" else "changed"
    word = transition.now if transition.speed else word
    return f"{word} by here" if transition.untested else f"{word} here"


def _where(before: str, after: str, untested: Sequence[str]) -> str:
    return f"after {before} and no later than {after}" if untested else f"in {after}"


def _behaviour(release: ListedRelease) -> str:
    verb = VERBS.get(release.status or "", f"is {release.status}")
    if release.status == "fallback":
        return f"In {release.version} it {verb}."
    return sentence(f"In {release.version} it {verb}: {shortened(release.message or '', MESSAGE_LIMIT)}")


def _wrong_ends(found: Bisection) -> Iterator[str]:
    """Describe each release that was given as good or bad, but turned out not to be."""
    by_version = {each.version: each for each in found.releases}
    for version in found.wrong_ends:
        release, role = by_version[version], "good" if version == found.good else "bad"
        if release.status == "pass":
            yield f"{version} was given as bad, but it passed in all {len(release.seen)} processes."
        elif release.status in UNTESTABLE:
            yield f"{version} was given as {role}, but it can't be tested. Give another release."
        elif release.status != "flaky":
            yield f"{version} was given as good, but it does not pass. {_behaviour(release)}"
    if not found.answered and found.wrong_ends and not found.flaky:
        if len(found.wrong_ends) == 2 and by_version[found.bad or ""].status == "pass":
            yield "Are --good and --bad swapped?"
        elif any(by_version[version].status not in UNTESTABLE for version in found.wrong_ends):
            yield "Check the inputs, device and config, or test every release with --all."


def _flaky(found: Bisection, tested: Sequence[ListedRelease]) -> Iterator[str]:
    first = next(each for each in tested if each.status == "flaky")
    yield (
        f"This is flaky: the same input passes in some runs and fails in others, in "
        f"{releases_named(found.flaky)}. A change next to a flaky release is not reported."
    )
    yield sentence(f"In {first.version}: {shortened(first.message or '', MESSAGE_LIMIT)}")
    for transition in found.transitions:
        where = _where(transition.before, transition.after, transition.untested)
        yield f"The status does change {where}, from {transition.was} to {transition.now}."
    if steady := [each.version for each in tested if each.status == "pass" and len(each.seen) > 1]:
        yield f"Repeated runs of {releases_named(steady)} never failed, but that may be luck."
    yield "`infermatrix diagnose` looks for a setting that stops it, such as using one thread."


def _spans(found: Bisection, tested: Sequence[ListedRelease]) -> Iterator[str]:
    """Describe each stretch of releases that fail or lack support."""
    if all(each.status == "pass" for each in tested):
        names = releases_named([each.version for each in tested])
        yield f"It passes in every release that was tested: {names}."
        return
    kinds = {"pass": "good", "unsupported": "unsupported"}
    into = {each.after: each for each in found.transitions}
    out_of = {each.before: each for each in found.transitions}
    for kind, group in groupby(tested, lambda each: kinds.get(each.status or "", "failing")):
        span = list(group)
        start, end = into.get(span[0].version), out_of.get(span[-1].version)
        if kind == "unsupported":
            names = releases_named([each.version for each in span])
            after = f" Support was added {_where(end.before, end.after, end.untested)}." if end else ""
            yield (
                sentence(f"It is unsupported in {names}: {shortened(span[-1].message or '', MESSAGE_LIMIT)}")
                + after
            )
        elif kind == "failing":
            yield f"{_range(found, span, start, end)} {_nearest_good(start, end)}".strip()
            yield _behaviour(quoted := span[0])
            for each in span[1:]:
                if change := into.get(each.version):
                    where = _where(change.before, change.after, change.untested)
                    how = f"from {change.was} to {change.now}"
                    yield f"The failure changes {where}, {how}. {_behaviour(each)}"
                elif each.status == "error" and not is_like(quoted.message or "", each.message or ""):
                    yield f"The error in {each.version} differs, and may be another bug. {_behaviour(each)}"
                else:
                    continue
                quoted = each
    for transition in found.transitions:
        if transition.untested:
            between = f"{transition.before} and {transition.after}"
            names = releases_named(transition.untested)
            yield f"The exact change between {between} is unknown, because {names} went untested."


def _range(
    found: Bisection, span: Sequence[ListedRelease], start: Transition | None, end: Transition | None
) -> str:
    """Say where a failing stretch begins and ends."""
    is_confined = found.good is not None and {found.good, found.bad} == {
        found.releases[0].version,
        found.releases[-1].version,
    }
    parts = []
    if start is not None and start.was == "pass":
        parts.append(f"broke {_where(start.before, start.after, start.untested)}")
    elif start is not None:
        parts.append(f"fails from {start.after}, the first release to support it")
    elif not is_confined:
        parts.append(f"already fails in {span[0].version}, the oldest release that could be judged")
    if end is not None and end.now == "pass":
        parts.append(f"was fixed {_where(end.before, end.after, end.untested)}")
    elif end is None and not is_confined:
        parts.append(f"still fails in {span[-1].version}, the newest release that could be judged")
    text = ", and ".join(parts) or f"fails in {span[0].version}"
    other_side = "a fix" if end is None else "the release that broke it"
    advice = f" Leave out --good to look for {other_side}." if is_confined and None in (start, end) else ""
    return f"It {text}.{advice}"


def _nearest_good(start: Transition | None, end: Transition | None) -> str:
    good = [start.before] if start and start.was == "pass" else []
    good += [end.after] if end and end.now == "pass" else []
    if not good:
        return ""
    return f"The nearest good {'releases are' if good[1:] else 'release is'} {joined(good)}."


def _untestable(found: Bisection) -> Iterator[str]:
    skipped = [each for each in found.releases if each.status in UNTESTABLE]
    for status in UNTESTABLE:
        if group := [each for each in skipped if each.status == status]:
            reason = shortened((group[-1].message or "").partition("\n")[0], 2 * MESSAGE_LIMIT)
            lead = f"in {group[-1].version}, " if len({each.message for each in group}) > 1 else ""
            names = releases_named([each.version for each in group])
            yield sentence(f"{names} could not be tested ({status}): {lead}{reason}")


def tally(found: Bisection) -> str:
    """Say how many of the releases were tested. One that could not be run or judged does not count."""
    tested = sum(status not in UNTESTABLE for status in found.probed.values())
    return f"{tested} of {counted(len(found.releases), 'release')} were tested."
