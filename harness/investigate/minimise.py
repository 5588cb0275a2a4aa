"""Delta debugging, which finds the fewest items that keep a property. It serves nodes, passes and flags."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def minimise(items: Sequence[Item], attempt: Callable[[list[Item]], Sequence[Item] | None]) -> list[Item]:
    """Return a subset from which no single item can be removed. Earlier items are the first to go.

    `attempt` returns None for a subset that lacks the property, and otherwise that subset or a smaller one.
    """
    kept, refused = list(items), set()
    size = len(kept)
    while True:
        size, count, start = (min(size, len(kept)) + 1) // 2, len(kept), 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            accepted = attempt(rest) if rest and frozenset(rest) not in refused else None
            if accepted is None:
                refused.add(frozenset(rest))
                start += size
            else:
                remaining = set(accepted)
                start = sum(item in remaining for item in kept[:start])
                kept = [item for item in kept if item in remaining]
        if size <= 1 and len(kept) == count:
            return kept
