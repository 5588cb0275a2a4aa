"""A thread-safe cache of values that are expensive to make."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from harness.errors import Unavailable

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class KeyedCache(Generic[Key, Value]):
    """Makes the value for each key once, in whichever thread asks first, while the others wait.

    If making it raises Unavailable, every later call for that key raises it too.
    """

    def __init__(self, make: Callable[[Key], Value]) -> None:
        self._make = make
        self._values: dict[Key, Value | Unavailable] = {}
        self._guards: dict[Key, threading.Lock] = {}

    def __call__(self, key: Key) -> Value:
        if (value := self._values.get(key)) is None:
            with self._guards.setdefault(key, threading.Lock()):
                if (value := self._values.get(key)) is None:
                    try:
                        value = self._make(key)
                    except Unavailable as error:
                        value = error
                    self._values[key] = value
        if isinstance(value, Unavailable):
            raise type(value)(value.cause, value.log)
        return value

    def peek(self, key: Key) -> Value | None:
        """Return the value if it has been made, without making it."""
        value = self._values.get(key)
        return None if isinstance(value, Unavailable) else value

    def forget(self, key: Key) -> None:
        """Drop the value, so that its memory can be freed."""
        self._values.pop(key, None)
        self._guards.pop(key, None)
