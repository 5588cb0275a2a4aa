"""`bisect --latency`: the releases at which a series got slower or faster."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

from harness.domain.investigation import Bisection, ListedRelease, Transition
from harness.domain.results import CellResult, SpeedChange
from harness.engine.benchmark import COMPARABLE, SECONDS_FOR_A_CELL, Benchmark, race
from harness.investigate.bench import Bench
from harness.investigate.releases import Entry
from harness.judge.speed import MATTERS_MS, compare_speed

WORTH_A_LOOK = 1.08
LEAST_DEFAULT_S = 120.0
Span = tuple[int, int]


def bisect_speed(
    bench: Bench,
    entries: Sequence[Entry],
    good: str | None,
    bad: str | None,
    everything: bool,
    seconds: float | None,
) -> Bisection:
    """Between two ends it halves. Otherwise it maps all, since a slow spell may end where it began."""
    is_between = good is not None and bad is not None and not everything
    if is_between:
        low, high = sorted(position for position, entry in enumerate(entries) if entry.version in (good, bad))
        entries = entries[low : high + 1]
    search = _Search(bench, [entry.version for entry in entries if entry.is_wanted], seconds)
    bench.progress.begin("testing", None if is_between else len(search.names))
    if is_between:
        search.halve()
    else:
        search.map_all()
    bench.backend.stop_idle()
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
    return Bisection(
        series=bench.series.identity(),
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
        notes=bench.notes if search.speeds else [],
        run=str(bench.writer.folder),
    )


class _Search:
    def __init__(self, bench: Bench, names: list[str], seconds: float | None) -> None:
        self._bench = bench
        self.names = names
        self.results: dict[int, CellResult] = {}
        self.speeds: dict[Span, SpeedChange] = {}
        self._suspect: set[Span] = set()
        self._untimeable: set[int] = set()
        self._left_s = seconds or max(LEAST_DEFAULT_S, SECONDS_FOR_A_CELL * len(names))

    def map_all(self) -> None:
        self._check(range(len(self.names)))
        # Afresh, if a release dropped out and left two others side by side.
        while spans := [span for span in pairwise(self._sound()) if span not in self.speeds]:
            self._compare(spans, self._left_s * 0.6)
        # Steps too small to see one by one may add up.
        sound = self._sound()
        cuts = [span for span in pairwise(sound) if self._has_changed(span) or span in self._suspect]
        ends = [*sound[:1], *(end for span in cuts for end in span), *sound[-1:]]
        flats = [span for span in zip(ends[::2], ends[1::2], strict=True) if span not in self.speeds]
        self._narrow([span for span in flats if span[0] != span[1]])

    def halve(self) -> None:
        self._check(ends := (0, len(self.names) - 1))
        if len(self._sound()) == len(ends):
            self._narrow([ends])

    def changes(self) -> Iterator[tuple[Span, SpeedChange]]:
        """The narrowest spans across which the speed clearly changed."""
        changed = sorted(filter(self._has_changed, self.speeds))
        for span in changed:
            if not any(_is_inside(other, span) and self._is_alike(other, span) for other in changed):
                yield span, self.speeds[span]

    def doubts(self) -> Iterator[tuple[Span, SpeedChange]]:
        for span in sorted(self._suspect):
            inner = [other for other in self.speeds if _is_inside(other, span)]
            if not any(other in self._suspect or self._has_changed(other) for other in inner):
                yield span, self.speeds[span]

    def _has_changed(self, span: Span) -> bool:
        is_sound = set(span) <= set(self._sound())
        return is_sound and span in self.speeds and self.speeds[span].is_change

    def _is_alike(self, first: Span, second: Span) -> bool:
        return self.speeds[first].verdict == self.speeds[second].verdict

    def _narrow(self, spans: list[Span]) -> None:
        while spans:
            self._compare([span for span in spans if span not in self.speeds], self._left_s / 3)
            halves = []
            for span in spans:
                if (self._has_changed(span) or span in self._suspect) and (middle := self._middle(span)):
                    halves += [(span[0], middle), (middle, span[1])]
            spans = halves

    def _middle(self, span: Span) -> int | None:
        for position in sorted(range(span[0] + 1, span[1]), key=lambda each: abs(2 * each - sum(span))):
            self._check([position])
            if position in self._sound():
                return position
        return None

    def _sound(self) -> list[int]:
        comparable = (position for position, result in self.results.items() if result.status in COMPARABLE)
        return sorted(set(comparable) - self._untimeable)

    def _check(self, positions: Sequence[int]) -> None:
        fresh = [position for position in positions if position not in self.results]
        checked = self._bench.first_checks([self._bench.series.cell(self.names[each]) for each in fresh])
        # A stored cell's timings are of another hour.
        self.results |= {
            position: result.model_copy(update={"latency": None})
            for position, result in zip(fresh, checked, strict=True)
        }

    def _compare(self, spans: list[Span], seconds: float) -> None:
        started, bench = time.monotonic(), self._bench
        entrants: dict[int, Benchmark] = {}
        for position in sorted({end for span in spans for end in span}):
            if entrant := bench.entrant(bench.series.cell(self.names[position]), self.results[position]):
                entrants[position] = entrant
            else:
                self._untimeable.add(position)
        pairs = {
            span: (entrants[span[1]], entrants[span[0]]) for span in spans if set(span) <= entrants.keys()
        }
        race(list(entrants.values()), pairs.values, seconds, bench.progress.say, _is_suspect)
        for position, entrant in entrants.items():
            result = entrant.result.model_copy(update={"latency": entrant.latency()})
            self.results[position] = bench.writer.update(result, entrant.files())
            if not entrant.is_sound:
                self._untimeable.add(position)
        for span, (after, before) in pairs.items():
            if after.is_sound and before.is_sound:
                self.speeds[span] = compare_speed(after.medians_ms, before.medians_ms, before.cell.id)
                self._suspect |= {span} if _is_suspect(after, before) else set()
        self._left_s -= time.monotonic() - started


def _is_suspect(own: Benchmark, other: Benchmark) -> bool:
    """Noise only ever adds time, so two whose best processes agree are not worth more rounds."""
    if compare_speed(own.medians_ms, other.medians_ms, "").verdict != "unclear":
        return False
    less, more = sorted(min(each.medians_ms) for each in (own, other))
    return more / less >= WORTH_A_LOOK and more - less >= MATTERS_MS


def _is_inside(inner: Span, outer: Span) -> bool:
    return inner != outer and outer[0] <= inner[0] and inner[1] <= outer[1]


def _listed(entry: Entry, result: CellResult | None) -> ListedRelease:
    if result is None:
        return ListedRelease(version=entry.version, date=entry.date)
    return ListedRelease(
        version=entry.version,
        date=entry.date,
        status=result.status,
        seen=[result.status],
        message=result.message,
        median_ms=result.latency.median_ms if result.latency else None,
    )
