"""A small LRU map whose entries expire."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from tfio_fs.runtime import fork

V = TypeVar("V")


class ExpiringCache(Generic[V]):
    """Thread-safe. A `max_age` of 0 stores nothing; `max_entries` of 0 is no limit."""

    def __init__(
        self, max_age: float, max_entries: int = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._max_age, self._max_entries, self._clock = max_age, max_entries, clock
        self._lock = fork.lock()
        self._entries: OrderedDict[Hashable, tuple[float, V]] = OrderedDict()
        self._removals = 0

    def insert(self, key: Hashable, value: V) -> None:
        if not self._max_age:
            return
        with self._lock:
            self._entries[key] = (self._clock(), value)
            self._entries.move_to_end(key)
            if len(self._entries) > self._max_entries > 0:
                self._entries.popitem(last=False)

    def lookup(self, key: Hashable) -> V | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            if self._clock() - entry[0] > self._max_age:
                del self._entries[key]
                return None
            self._entries.move_to_end(key)
            return entry[1]

    def lookup_or_compute(self, key: Hashable, compute: Callable[[], V]) -> V:
        """Computes outside the lock. A value that a removal overtook is returned, not stored."""
        value = self.lookup(key)
        if value is None:
            removals = self._removals
            value = compute()
            with self._lock:
                if removals == self._removals:
                    self.insert(key, value)
        return value

    def clear(self) -> None:
        with self._lock:
            self._removals += 1
            self._entries.clear()
