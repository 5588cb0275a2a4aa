"""Flags on newer releases: is one still needed after the upgrade, and does one work only there?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.domain.investigation import Attempt, Bisection, Config, ListedRelease, Pairing
from harness.domain.status import FAILURES
from harness.frameworks.settings import describe_change
from harness.investigate.bench import Bench
from harness.investigate.bisection import bisect_releases
from harness.investigate.budget import Budget
from harness.investigate.failing_cell import FailingCell
from harness.investigate.releases import Entry
from harness.investigate.workarounds import Workarounds, find_workarounds, with_config

MOST_FALSE_CURES = 2


def find_pairs(
    bench: Bench, entries: Sequence[Entry], releases: Bisection, here: Workarounds, budget: Budget
) -> list[Pairing]:
    names = [each.version for each in releases.releases]
    newer = releases.releases[names.index(releases.bad or "") + 1 :]
    fixed = next((each for each in newer if each.status == "pass"), None)
    failing = [each for each in newer[: newer.index(fixed) if fixed else None] if each.status in FAILURES]
    pairs = []
    if here.cures and failing:
        pairs.append(_paired(bench, failing[-1].version, here.cures[0]))
    elif failing:
        pairs += _cure_after_upgrade(bench, entries, releases.bad or "", failing, budget)
    if fixed is not None:
        promising = here.cures[:1] or here.false_cures[:MOST_FALSE_CURES]
        pairs += [_paired(bench, fixed.version, attempt) for attempt in promising]
        if settings := dict(bench.series.settings):
            pairs.append(
                _pairing(
                    bench,
                    fixed.version,
                    f"config {bench.series.config}" if len(settings) > 1 else describe_change({}, settings),
                    settings,
                    {},
                )
            )
    return pairs


def _paired(bench: Bench, version: str, attempt: Attempt) -> Pairing:
    return _pairing(bench, version, attempt.change, attempt.config, dict(bench.series.settings))


def _pairing(bench: Bench, version: str, change: str, config: Config, without: Config) -> Pairing:
    bench.progress.say(f"trying {version} with and without {change}")
    cell = bench.series.cell(version)
    status, plain = (bench.check(with_config(cell, each)).status for each in (config, without))
    bench.stop_idle(cell)
    return Pairing(version=version, change=change, config=config, status=status, without=plain)


def _cure_after_upgrade(
    bench: Bench, entries: Sequence[Entry], bad: str, failing: Sequence[ListedRelease], budget: Budget
) -> Iterator[Pairing]:
    """On the next release, and then on the last that fails."""
    for release in {each.version: each for each in (failing[0], failing[-1])}.values():
        cell = bench.series.cell(release.version)
        failure = bench.check(cell)
        if failure.status not in FAILURES:
            continue
        bench.progress.say(f"looking for a workaround in {release.version}")
        cures = find_workarounds(bench, FailingCell(cell, failure, release.status == "flaky"), budget).cures
        bench.stop_idle(cell)
        if cures:
            first = _first_cured(bench, entries, bad, release.version, cures[0])
            yield from (
                _paired(bench, version, cures[0]) for version in dict.fromkeys((first, release.version))
            )
            return


def _first_cured(bench: Bench, entries: Sequence[Entry], bad: str, version: str, cure: Attempt) -> str:
    series = replace(bench.series, settings=cure.config, config=cure.change)
    found = bisect_releases(bench, series, entries, version, bad, everything=False)
    return next((each.after for each in found.transitions if each.now == "pass"), version)
