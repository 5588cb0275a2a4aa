"""The search over releases, as pure functions: evidence goes in, and the next tests come out.

A release is a position in a list, oldest first. Its kinds are the statuses that it has been seen to give.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from harness.domain.status import UNTESTABLE, Status

Kinds = frozenset[Status]
GOOD: Kinds = frozenset(["pass"])
TRIES_AT_BOUNDARY = 3
TRIES_IN_DOUBT = 8


@dataclass(frozen=True)
class Trial:
    """The result of one process."""

    status: Status
    symptom: str = ""


Evidence = Mapping[int, Sequence[Trial]]


@dataclass(frozen=True)
class Goal:
    """What to search: the number of releases, the ends that the user named, and whether to test all."""

    count: int
    good: int | None = None
    bad: int | None = None
    everything: bool = False

    @property
    def maps_all(self) -> bool:
        """Whether every release is tested."""
        return self.everything or self.bad is None


def kinds_of(trials: Sequence[Trial]) -> Kinds:
    """Return every way in which a release was seen to behave. The set is empty if it can't be tested."""
    seen = {trial.status for trial in trials}
    if seen.intersection(UNTESTABLE):
        return frozenset()
    return frozenset(seen - {"flaky"} | {"pass", "mismatch"} if "flaky" in seen else seen)


def is_flaky(kinds: Kinds) -> bool:
    """Return whether a release both passed and failed."""
    return kinds > GOOD


def next_tests(goal: Goal, evidence: Evidence) -> list[int]:
    """Return the positions to test next, some perhaps again. The search ends when there are none."""
    ends = [end for end in (goal.good, goal.bad) if end is not None]
    if fresh := sorted(set(range(goal.count) if goal.maps_all else ends) - evidence.keys()):
        return fresh
    if wrong := wrong_ends(goal, evidence):
        # A race may have hidden, or shown, just that once.
        again = [end for end in wrong if len(kinds_of(evidence[end])) == 1]
        again = [end for end in again if len(evidence[end]) < TRIES_IN_DOUBT]
        if again or not goal.maps_all:
            return again
    seen = _testable(evidence)
    onward = list(_narrowing(seen, evidence))
    if goal.bad is not None and goal.good is None:
        onward += _widening(range(goal.bad, -1, -1), seen, evidence)
        onward += _widening(range(goal.bad, goal.count), seen, evidence)
    return sorted(set(onward)) or _unconfirmed(seen, evidence)


def wrong_ends(goal: Goal, evidence: Evidence) -> list[int]:
    """Return the ends that are not what the user said. A flaky release counts as a bad one."""
    wrong = [goal.good] if goal.good is not None and kinds_of(evidence[goal.good]) != GOOD else []
    return wrong + ([goal.bad] if goal.bad is not None and kinds_of(evidence[goal.bad]) <= GOOD else [])


def boundaries(evidence: Evidence) -> list[tuple[int, int]]:
    """Return the neighbours that never behaved alike, with only untestable releases between them."""
    seen = _testable(evidence)
    return [
        (before, after)
        for before, after in pairwise(seen)
        if seen[before].isdisjoint(seen[after])
        and all(between in evidence for between in range(before, after))
        and not _chance_explains(before, after, seen)
    ]


def symptom_changes(evidence: Evidence) -> list[tuple[int, int]]:
    """Return the neighbours that have the same status, and never had the same symptom."""
    seen = _testable(evidence)
    return [
        (before, after)
        for before, after in pairwise(seen)
        if seen[before] == seen[after]
        and len(seen[before]) == 1
        and set(evidence[before]).isdisjoint(evidence[after])
    ]


def _testable(evidence: Evidence) -> dict[int, Kinds]:
    return {position: kinds for position in sorted(evidence) if (kinds := kinds_of(evidence[position]))}


def _differ(first: Kinds, second: Kinds) -> bool:
    return first.isdisjoint(second) or (first == GOOD) != (second == GOOD)


def _narrowing(seen: Mapping[int, Kinds], evidence: Evidence) -> Iterator[int]:
    """Pick the middle of the longest untried stretch in each gap, which avoids untestable releases."""
    for before, after in pairwise(seen):
        if _differ(seen[before], seen[after]):
            tried = [position for position in range(before, after + 1) if position in evidence]
            low, high = max(pairwise(tried), key=lambda pair: pair[1] - pair[0])
            if high - low > 1:
                yield (low + high) // 2


def _widening(side: range, seen: Mapping[int, Kinds], evidence: Evidence) -> list[int]:
    """Move away from the bad release in doubling steps, so that a short-lived bug's near edge is found."""
    if any(seen.get(position) == GOOD for position in side):
        return []
    steps = [side[1 << power] for power in range((len(side) - 1).bit_length())]
    farthest = max((step for step, position in enumerate(side) if position in seen), default=0)
    return [position for position in (*steps, *side[:farthest:-1]) if position not in evidence][:1]


def _unconfirmed(seen: Mapping[int, Kinds], evidence: Evidence) -> list[int]:
    """Return the releases at a boundary that have not been repeated often enough."""
    wanted = dict.fromkeys((end for pair in symptom_changes(evidence) for end in pair), TRIES_AT_BOUNDARY)
    tries = TRIES_IN_DOUBT if any(len(kinds) > 1 for kinds in seen.values()) else TRIES_AT_BOUNDARY
    for pair in pairwise(seen):
        if _differ(seen[pair[0]], seen[pair[1]]):
            wanted |= {end: tries for end in pair if not is_flaky(seen[end])}
    return sorted(position for position, tries in wanted.items() if len(evidence[position]) < tries)


def _chance_explains(before: int, after: int, seen: Mapping[int, Kinds]) -> bool:
    """Return whether a nearby release went both ways, since the odds of a race vary by release."""
    for start, side in ((before, sorted(seen, reverse=True)), (after, sorted(seen))):
        for position in side[side.index(start) :]:
            if seen[position].isdisjoint(seen[start]):
                break
            if seen[position] & seen[before] and seen[position] & seen[after]:
                return True
    return False
