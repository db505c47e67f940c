"""One handle's prefetch policies, with what they need to know of the cache and the clock."""

from __future__ import annotations

import time
from collections.abc import Callable

from tfio_fs.access.location import Store
from tfio_fs.logic import ranges
from tfio_fs.logic.prefetch.columns import Columns, Layout
from tfio_fs.logic.prefetch.link import MIN_WINDOW, Pace
from tfio_fs.logic.prefetch.patterns import Patterns, Run
from tfio_fs.logic.ranges import Range
from tfio_fs.runtime import fork
from tfio_fs.runtime.locks import RLock

_STRIDES = 16  # to a window


class Guesses:
    """Thread-safe."""

    def __init__(self, size: int, store: Store) -> None:
        self._size, self._link, self._habits = size, store.link, store.habits
        self._patterns = Patterns(size, store.blocks.block_size, store.link, store.habits)
        self._pace = Pace()
        self._columns: Columns | None = None
        self._lock, self._generation = RLock(), fork.generation
        self._may_be_table = True
        #: What has been guessed for data that is read once, and so is of no use after it closes.
        self.ahead: list[Range] = []
        #: The bytes of a stream that the policies can be told of as one read.
        self.stride = 0

    def expect_scan(self) -> None:
        self._patterns.stream.is_expected = True

    def look_for_columns(self, read_layout: Callable[[], Layout | None]) -> None:
        """Once. Call it when the program has seen a Parquet footer, and jumps elsewhere."""
        if self._may_be_table:
            self._may_be_table = False
            if layout := read_layout():
                self._columns = Columns(layout, self._habits.tables, self._habits.room // 2)
                self._patterns.policies = [self._columns]

    def on_read(
        self, start: int, end: int, follows: bool, missed: bool, from_disk: bool
    ) -> tuple[list[Range], Run, bool]:
        """The ranges to fetch, the read's run, and whether that is read only once."""
        if self._generation != fork.generation:
            self._lock, self._generation = RLock(), fork.generation
        others, patterns = self._habits.reading_ahead, self._patterns
        with self._lock:
            self._pace.asked(end - start, time.monotonic())
            share = self._habits.room // max(1, len(others) + (0 if id(self) in others else 1))
            window = min(share, MIN_WINDOW if from_disk else self._link.window(self._pace.rate))
            wanted = patterns.on_read(start, end, follows, missed, window)
            if patterns.read_once and wanted:
                self.ahead = ranges.merge([*self.ahead[-256:], *wanted])
            if patterns.read_once and end < self._size:
                others.add(id(self))
            else:
                others.discard(id(self))
            run, streams = patterns.run, patterns.read_once and not self._columns
            self.stride = min(window, run.end - run.start) // _STRIDES if streams else 0
            return wanted, run, patterns.read_once

    def served(self) -> None:
        self._pace.served(time.monotonic())

    def close(self) -> None:
        self._habits.reading_ahead.discard(id(self))
        self._patterns.close()
        if self._columns:
            self._columns.close()
