"""Making each thing once, in whichever thread asks first."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from harness.errors import Unavailable

Key = TypeVar("Key", bound=Hashable)
Made = TypeVar("Made")


class KeyedCache(Generic[Key, Made]):
    """What was Unavailable stays so."""

    def __init__(self, make: Callable[[Key], Made]) -> None:
        self._make = make
        self._made: dict[Key, Made | Unavailable] = {}
        self._guards: dict[Key, threading.Lock] = {}

    def __call__(self, key: Key) -> Made:
        if (made := self._made.get(key)) is None:
            with self._guards.setdefault(key, threading.Lock()):
                if key not in self._made:
                    try:
                        self._made[key] = self._make(key)
                    except Unavailable as error:
                        self._made[key] = error
            made = self._made[key]
        if isinstance(made, Unavailable):
            raise Unavailable(made.cause, made.log)
        return made

    def peek(self, key: Key) -> Made | None:
        made = self._made.get(key)
        return None if isinstance(made, Unavailable) else made
