"""`bisect --latency`: the releases at which a series got slower or faster."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

from harness.domain.investigation import Bisection, ListedRelease, Transition
from harness.domain.results import CellResult, SpeedChange
from harness.engine.benchmark import COMPARABLE, SECONDS_FOR_A_CELL, Benchmark, Pair, raw_speed
from harness.investigate.investigation import Investigation
from harness.investigate.releases import ReleaseEntry
from harness.judge.speed import MATTERS_MS

SUSPICIOUS_RATIO = 1.08
LEAST_DEFAULT_S = 120.0
Span = tuple[int, int]


def bisect_speed(
    investigation: Investigation,
    entries: Sequence[ReleaseEntry],
    good: str | None,
    bad: str | None,
    everything: bool,
    seconds: float | None,
) -> Bisection:
    """Find where speed changed. Between two ends, the range is halved.

    Otherwise every release is timed, because a slow stretch may end at the speed at which it began.
    """
    is_between = good is not None and bad is not None and not everything
    if is_between:
        low, high = sorted(position for position, entry in enumerate(entries) if entry.version in (good, bad))
        entries = entries[low : high + 1]
    search = _Search(investigation, [entry.version for entry in entries if entry.is_wanted], seconds)
    investigation.progress.begin("testing", None if is_between else len(search.names))
    if is_between:
        search.halve()
    else:
        search.map_all()
    investigation.backend.stop_idle()
    listed = [entry.version for entry in entries]

    def transition(span: Span, speed: SpeedChange) -> Transition:
        before, after = (search.names[end] for end in span)
        return Transition(
            before=before,
            after=after,
            was=search.results[span[0]].status,
            now="slower" if speed.ratio > 1 else "faster",
            untested=listed[listed.index(before) + 1 : listed.index(after)],
            speed=speed,
        )

    results = {search.names[position]: result for position, result in sorted(search.results.items())}
    changes, unclear = (
        [transition(*each) for each in found] for found in (search.changes(), search.doubts())
    )
    wrong_ends = [end for end in (good, bad) if end and results[end].status not in COMPARABLE]
    found = Bisection(
        series=investigation.series.identity(),
        probed={name: result.status for name, result in results.items()},
        transitions=changes,
        by_latency=True,
        unclear=unclear,
        answered=bool(changes) or (not is_between and not unclear and bool(search.speeds)),
        good=good,
        bad=bad,
        wrong_ends=wrong_ends,
        releases=[_listed(entry, results.get(entry.version)) for entry in entries],
        reference=next((each.reference for each in results.values() if each.reference), "none was needed"),
        notes=investigation.notes if search.speeds else [],
        run=str(investigation.writer.folder),
    )
    return investigation.with_internal_error(found)


class _Search:
    """The comparisons made so far. A span is the positions of an older and a newer release."""

    def __init__(self, investigation: Investigation, names: list[str], seconds: float | None) -> None:
        self._investigation = investigation
        self.names = names
        self.results: dict[int, CellResult] = {}
        self.speeds: dict[Span, SpeedChange] = {}
        self._unclear: set[Span] = set()
        self._untimeable: set[int] = set()
        self._left_s = seconds or max(LEAST_DEFAULT_S, SECONDS_FOR_A_CELL * len(names))

    def map_all(self) -> None:
        """Compare every release with the next, and then the ends of each stretch that seemed flat."""
        self._check(range(len(self.names)))
        # This repeats if a release drops out and leaves two others side by side.
        while spans := [span for span in pairwise(self._comparable()) if span not in self.speeds]:
            self._compare(spans, self._left_s * 0.6)
        # Steps too small to see one by one may add up.
        comparable = self._comparable()
        cuts = [span for span in pairwise(comparable) if self._has_changed(span) or span in self._unclear]
        ends = [*comparable[:1], *(end for span in cuts for end in span), *comparable[-1:]]
        flats = [span for span in zip(ends[::2], ends[1::2], strict=True) if span not in self.speeds]
        self._narrow([span for span in flats if span[0] != span[1]])

    def halve(self) -> None:
        """Compare the two ends, and narrow down any difference."""
        self._check(ends := (0, len(self.names) - 1))
        if len(self._comparable()) == len(ends):
            self._narrow([ends])

    def changes(self) -> Iterator[tuple[Span, SpeedChange]]:
        """Yield the narrowest spans across which the speed clearly changed."""
        changed = sorted(filter(self._has_changed, self.speeds))
        for span in changed:
            if not any(_is_inside(other, span) and self._is_alike(other, span) for other in changed):
                yield span, self.speeds[span]

    def doubts(self) -> Iterator[tuple[Span, SpeedChange]]:
        """Yield the narrowest spans that may differ, where the machine was too noisy to tell."""
        for span in sorted(self._unclear):
            inner = [other for other in self.speeds if _is_inside(other, span)]
            if not any(other in self._unclear or self._has_changed(other) for other in inner):
                yield span, self.speeds[span]

    def _has_changed(self, span: Span) -> bool:
        is_comparable = set(span) <= set(self._comparable())
        return is_comparable and span in self.speeds and self.speeds[span].is_change

    def _is_alike(self, first: Span, second: Span) -> bool:
        return self.speeds[first].verdict == self.speeds[second].verdict

    def _narrow(self, spans: list[Span]) -> None:
        while spans:
            self._compare([span for span in spans if span not in self.speeds], self._left_s / 3)
            halves = []
            for span in spans:
                if (self._has_changed(span) or span in self._unclear) and (middle := self._middle(span)):
                    halves += [(span[0], middle), (middle, span[1])]
            spans = halves

    def _middle(self, span: Span) -> int | None:
        for position in sorted(range(span[0] + 1, span[1]), key=lambda each: abs(2 * each - sum(span))):
            self._check([position])
            if position in self._comparable():
                return position
        return None

    def _comparable(self) -> list[int]:
        comparable = (position for position, result in self.results.items() if result.status in COMPARABLE)
        return sorted(set(comparable) - self._untimeable)

    def _check(self, positions: Sequence[int]) -> None:
        fresh = [position for position in positions if position not in self.results]
        checked = self._investigation.check_and_store(
            [self._investigation.series.cell(self.names[each]) for each in fresh]
        )
        # A reused cell's timings were taken at another time, and can't be compared.
        self.results |= {
            position: result.model_copy(update={"latency": None})
            for position, result in zip(fresh, checked, strict=True)
        }

    def _compare(self, spans: list[Span], seconds: float) -> None:
        started, investigation = time.monotonic(), self._investigation
        positions = sorted({end for span in spans for end in span})
        cells = [investigation.assign(investigation.series.cell(self.names[each])) for each in positions]

        def pairs(benchmarks: Sequence[Benchmark]) -> list[Pair]:
            at = dict(zip(positions, benchmarks, strict=True))
            return [(at[after], at[before]) for before, after in spans]

        checked = [(cell, self.results[each]) for cell, each in zip(cells, positions, strict=True)]
        benchmarks = investigation.session.benchmark(checked, pairs, seconds, _may_differ)
        for position, each in zip(positions, benchmarks, strict=True):
            result = each.result.model_copy(update={"latency": each.latency()})
            self.results[position] = investigation.writer.update(result, each.files())
            if not each.is_comparable:
                self._untimeable.add(position)
        for span, (after, before) in zip(spans, pairs(benchmarks), strict=True):
            if after.is_comparable and before.is_comparable:
                self.speeds[span] = raw_speed(after, before)
                self._unclear |= {span} if _may_differ(after, before) else set()
        self._left_s -= time.monotonic() - started


def _may_differ(own: Benchmark, other: Benchmark) -> bool:
    """Return whether more rounds could show a change. Noise only adds time, so the best rounds decide."""
    if raw_speed(own, other).verdict != "unclear":
        return False
    less, more = sorted(min(each.medians_ms) for each in (own, other))
    return more / less >= SUSPICIOUS_RATIO and more - less >= MATTERS_MS


def _is_inside(inner: Span, outer: Span) -> bool:
    return inner != outer and outer[0] <= inner[0] and inner[1] <= outer[1]


def _listed(entry: ReleaseEntry, result: CellResult | None) -> ListedRelease:
    latency = result.latency if result else None
    return entry.listed(result, seen=[result and result.status], median_ms=latency and latency.median_ms)
