"""Describes the result of `bisect --latency` in sentences."""

from __future__ import annotations

from collections.abc import Iterator

from harness.domain.investigation import Bisection, Transition
from harness.report.speed import factor
from harness.report.text import one_line, releases_named


def sentences(found: Bisection) -> list[str]:
    """Return the sentences that say where the speed changed, and what could not be compared."""
    return list(map(one_line, _sentences(found)))


def _sentences(found: Bisection) -> Iterator[str]:
    for version in found.wrong_ends:
        yield f"{version} can't be timed, as its status is {found.probed[version]}. Give another release."
    for change in found.transitions:
        yield f"{_described(change)}." + (
            f" The change may have come in {releases_named(change.untested)}, between the two."
            if change.untested
            else ""
        )
    for doubt in found.unclear:
        yield (
            f"The host was too noisy to tell whether {doubt.after} is {doubt.now} than {doubt.before}. "
            "Raise --time-budget."
        )
    timed = [each.version for each in found.releases if each.median_ms is not None]
    if not found.transitions and not found.unclear and not found.wrong_ends:
        if len(timed) < 2:
            yield "Fewer than two releases pass, so there is nothing to compare."
        else:
            advice = "" if found.answered else " Leave out --good and --bad to search every release."
            yield f"No change of speed was found in {releases_named(timed)}.{advice}"
    if left := [
        name for name in found.probed if name not in timed and found.probed[name] not in ("pass", "unjudged")
    ]:
        yield f"The search left out the releases that are wrong or can't run: {releases_named(left)}."


def _described(change: Transition) -> str:
    assert change.speed is not None
    return f"{change.after} is {factor(change.speed)} than {change.before}"
