"""Trying flags on newer releases, to see whether one is still needed there, or works only there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.domain.investigation import Attempt, Bisection, Config, ListedRelease, Pairing
from harness.domain.status import FAILURES
from harness.frameworks.settings import describe_change
from harness.investigate.bisection import bisect_releases
from harness.investigate.budget import Budget
from harness.investigate.failing_cell import FailingCell
from harness.investigate.investigation import Investigation
from harness.investigate.releases import ReleaseEntry
from harness.investigate.workarounds import Workarounds, find_workarounds, with_config

MOST_MISLEADING = 2


def find_pairs(
    investigation: Investigation,
    entries: Sequence[ReleaseEntry],
    releases: Bisection,
    here: Workarounds,
    budget: Budget,
) -> list[Pairing]:
    """Run the promising flags, and the defaults beside them, on the last bad release and on the fix."""
    names = [each.version for each in releases.releases]
    newer = releases.releases[names.index(releases.bad or "") + 1 :]
    fixed = next((each for each in newer if each.status == "pass"), None)
    failing = [each for each in newer[: newer.index(fixed) if fixed else None] if each.status in FAILURES]
    pairs = []
    if here.cures and failing:
        pairs.append(_paired(investigation, failing[-1].version, here.cures[0]))
    elif failing:
        pairs += _workaround_after_upgrade(investigation, entries, releases.bad or "", failing, budget)
    if fixed is not None:
        promising = here.cures[:1] or here.false_cures[:MOST_MISLEADING]
        pairs += [_paired(investigation, fixed.version, attempt) for attempt in promising]
        if settings := dict(investigation.series.settings):
            pairs.append(
                _pairing(
                    investigation,
                    fixed.version,
                    f"config {investigation.series.config}"
                    if len(settings) > 1
                    else describe_change({}, settings),
                    settings,
                    {},
                )
            )
    return pairs


def _paired(investigation: Investigation, version: str, attempt: Attempt) -> Pairing:
    return _pairing(
        investigation, version, attempt.change, attempt.config, dict(investigation.series.settings)
    )


def _pairing(
    investigation: Investigation, version: str, change: str, config: Config, without: Config
) -> Pairing:
    investigation.progress.say(f"trying {version} with and without {change}")
    cell = investigation.series.cell(version)
    status, plain = (investigation.check(with_config(cell, each)).status for each in (config, without))
    investigation.stop_idle(cell)
    return Pairing(version=version, change=change, config=config, status=status, without=plain)


def _workaround_after_upgrade(
    investigation: Investigation,
    entries: Sequence[ReleaseEntry],
    bad: str,
    failing: Sequence[ListedRelease],
    budget: Budget,
) -> Iterator[Pairing]:
    """Look for a workaround in the next release, and then in the last one that fails."""
    for release in {each.version: each for each in (failing[0], failing[-1])}.values():
        cell = investigation.series.cell(release.version)
        failure = investigation.check(cell)
        if failure.status not in FAILURES:
            continue
        investigation.progress.say(f"looking for a workaround in {release.version}")
        cures = find_workarounds(
            investigation, FailingCell(cell, failure, release.status == "flaky"), budget
        ).cures
        investigation.stop_idle(cell)
        if cures:
            first = _first_helped(investigation, entries, bad, release.version, cures[0])
            yield from (
                _paired(investigation, version, cures[0])
                for version in dict.fromkeys((first, release.version))
            )
            return


def _first_helped(
    investigation: Investigation, entries: Sequence[ReleaseEntry], bad: str, version: str, workaround: Attempt
) -> str:
    """Find the first release in which the workaround works."""
    series = replace(investigation.series, settings=workaround.config, config=workaround.change)
    found = bisect_releases(investigation, series, entries, version, bad, everything=False)
    return next((each.after for each in found.transitions if each.now == "pass"), version)
