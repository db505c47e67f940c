"""The patterns in one handle's reads.

Reads that follow on from each other make a *run*. Each policy in turn is shown a read, until one
recognizes it and answers with the ranges to fetch, which may be none. The others answer None.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple, Protocol

from tfio_fs.logic.prefetch.habits import Account, Habits
from tfio_fs.logic.prefetch.link import Link
from tfio_fs.logic.ranges import Range
from tfio_fs.logic.sizes import KIB, MIB

#: A buffered file follows a read with one of this size, to fill its buffer.
REFILL = 8 * KIB

_MAX_RUNS = 64
_SLACK = 2 * REFILL  # a read that starts about this near to the end of a run continues it
_MIN_STREAM = 128 * KIB  # a header and its record are not yet a stream
_RAMP = 4096  # so 128 KiB read earns a window of 4 MiB, and 512 KiB one of 64 MiB
_MAX_SKIP = 16 * MIB
_MAX_STRIDES_AHEAD = 48
_NEAR = 2 * MIB
_BYTES_PER_MISS = 16 * MIB  # of a small file, before it is fetched whole


class Run:
    __slots__ = ("end", "expected_end", "first_size", "frontier", "start")

    def __init__(self, start: int, first_size: int = 0) -> None:
        self.start = self.end = start
        self.first_size = first_size
        #: How far it has been fetched.
        self.frontier = start
        #: Where runs like this one have ended.
        self.expected_end = 0


class Read(NamedTuple):
    start: int
    end: int
    run: Run
    #: It starts its run.
    jumped: bool
    #: It has to ask the store.
    missed: bool
    #: The most bytes that should be waiting to be read.
    window: int


class Policy(Protocol):
    #: What it recognizes is read once, so its blocks should be the first to leave the cache.
    reads_once: bool

    def on_read(self, read: Read) -> list[Range] | None: ...


class Stream:
    """A long run. The window ahead of it grows with the square of what it has read."""

    reads_once = True

    def __init__(self, size: int, link: Link, account: Account) -> None:
        self._size, self._link, self._account = size, link, account
        self._active: set[Run] = set()  # those seen since the last jump, which share the window
        #: The whole file will probably be read, so the window need not ramp up.
        self.is_expected = False

    def on_read(self, read: Read) -> list[Range] | None:
        run = read.run
        # Even where a scan is expected, one look at a header is not its start.
        least = REFILL + 1 if self.is_expected and not run.start else _MIN_STREAM
        if read.jumped:
            self._active.clear()
        elif run.end - run.start >= least:
            return self.ahead_of(run, read)
        return None

    def ahead_of(self, run: Run, read: Read) -> list[Range]:
        if run.end <= min(run.frontier, run.expected_end):
            return []
        self._active.add(run)
        self._account.earn(2 * max(0, min(read.end, run.frontier) - read.start))
        length, waiting = run.end - run.start, max(0, run.frontier - run.end)
        wanted = read.window if self.is_expected and not run.start else length * length // _RAMP
        affordable = min(wanted, self._account.balance + waiting)
        window = min(read.window // len(self._active), max(length, affordable))
        # Whole requests, or half windows where those are smaller, rather than a block each time.
        step = max(1, min(self._link.request_size, window // 2))
        start, target = run.end + waiting, min(self._size, (run.end + window) // step * step)
        if run.end <= run.expected_end:
            target = min(target, run.expected_end + REFILL)
        if target <= start:
            return []
        self._account.spend(target - start)
        run.frontier = target
        return [(start, target)]


class Skim:
    """Reads that keep moving forward, and take a tenth of what they pass, are a stream too."""

    reads_once = True

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._run, self._last, self._taken, self._skips = Run(0), 0, 0, 0

    def on_read(self, read: Read) -> list[Range] | None:
        if not 0 <= read.start - self._last <= _MAX_SKIP:
            self._run, self._taken, self._skips = Run(read.start), 0, 0
        self._last, self._run.end = read.start, read.end
        self._taken += read.end - read.start
        self._skips += read.jumped
        if self._skips > 6 and self._taken * 10 >= read.end - self._run.start:
            return self._stream.ahead_of(self._run, read)
        return None


class Stride:
    """Reads that are an equal distance apart, or that go backwards through the file."""

    reads_once = False

    def __init__(self, block_size: int) -> None:
        self._block = block_size
        self._last = self._stride = self._count = self._ahead = 0

    def on_read(self, read: Read) -> list[Range] | None:
        if not read.jumped:
            return None
        stride, self._last = read.start - self._last, read.start
        length = read.end + REFILL - read.start
        pair = (stride, self._stride)
        backwards = -(length + 2 * self._block) <= min(pair) and max(pair) < 0
        if not stride or not (backwards or stride == self._stride):
            self._stride, self._count, self._ahead = stride, 0, 0
            return None
        self._count += 1
        if self._count < 2:
            return None
        self._ahead = done = max(0, self._ahead - 1)
        if backwards:
            wanted = min(8 * self._count, read.window // -self._stride)
        else:
            wanted = min(4 * self._count, _MAX_STRIDES_AHEAD, read.window // (length + self._block))
        if done > wanted * 3 // 4:
            return []
        self._ahead = wanted
        if backwards:
            return [(read.start + wanted * self._stride, read.start)]
        starts = (read.start + i * stride for i in range(done + 1, wanted + 1))
        return [(start, start + length) for start in starts]


class WholeFile:
    """A small file that keeps missing, if it and all others that do would fit in the cache."""

    reads_once = False

    def __init__(self, size: int, link: Link, habits: Habits) -> None:
        self._size, self._link, self._habits = size, link, habits
        self._misses, self._is_fetched = 0, False

    def on_read(self, read: Read) -> list[Range] | None:
        size, habits = self._size, self._habits
        if not read.missed:
            if read.jumped and self._is_fetched:
                habits.whole_files.earn(self._link.price_of_miss + read.end - read.start)
            return None
        if size > habits.room:
            return None
        self._misses += 1
        habits.missing.missed(id(self), size)
        if (
            not self._is_fetched
            and self._misses >= max(3, size / _BYTES_PER_MISS)
            and habits.missing.total_size() <= habits.cache_bytes * 3 // 4
            and habits.whole_files.buys(size, self._misses * self._link.price_of_miss)
        ):
            self._is_fetched = True
            return [(0, size)]
        return None


class Region:
    """A neighbourhood that has far more than its share of the misses."""

    reads_once = False

    def __init__(self, size: int, link: Link, account: Account) -> None:
        self._size, self._link, self._account = size, link, account
        self._misses: deque[int] = deque(maxlen=64)
        self._fetched: deque[Range] = deque(maxlen=16)

    def on_read(self, read: Read) -> list[Range] | None:
        offset, price = read.start, self._link.price_of_miss
        if not read.missed:
            if read.jumped and any(start <= offset < end for start, end in self._fetched):
                self._account.earn(price + read.end - offset)
            return None
        if not read.jumped:
            return None
        self._misses.append(offset)
        near = [miss for miss in self._misses if abs(miss - offset) <= _NEAR]
        by_chance = len(self._misses) * 2 * _NEAR / self._size
        if len(near) < max(3, min(4 * by_chance, len(self._misses) * 0.9)):
            return None
        centre, reach = sum(near) // len(near), min(_NEAR, read.window // 4)
        start, end = min(offset, centre) - reach, max(offset, centre) + reach
        if not self._account.buys(end - start, len(near) * price):
            return None
        self._fetched.append((start, end))
        return [(start, end)]


class Record:
    """Short runs of a usual length, such as a header and its body, or the chunks of one row."""

    reads_once = False

    def __init__(self) -> None:
        #: The last few runs that began with a read of about each size.
        self._earlier: dict[int, deque[Run]] = {}

    def on_read(self, read: Read) -> list[Range] | None:
        if not read.jumped:
            return None
        run = read.run
        alike = self._earlier.setdefault(run.first_size.bit_length(), deque(maxlen=5))
        lengths = sorted(each.end - each.start for each in alike)
        alike.append(run)
        usual = lengths[(len(lengths) - 1) // 2] if len(lengths) > 1 else 0
        if not run.first_size + REFILL < usual <= read.window:
            return None
        run.frontier, run.expected_end = run.start + usual + REFILL, run.start + lengths[-1]
        return [(read.end, run.frontier)]


class Patterns:
    """The policies of one handle."""

    def __init__(self, size: int, block_size: int, link: Link, habits: Habits) -> None:
        self._habits = habits
        #: By roughly where they end, oldest first.
        self._runs: dict[int, Run] = {}
        self.stream = Stream(size, link, habits.streams)
        self._whole = WholeFile(size, link, habits)
        self.policies: list[Policy] = [
            Skim(self.stream),
            self.stream,
            Stride(block_size),
            self._whole,
            Region(size, link, habits.regions),
            Record(),
        ]
        #: The run of the last read, and whether its policy `reads_once`.
        self.run, self.read_once = Run(0), False

    def on_read(
        self, start: int, end: int, follows: bool, missed: bool, window: int
    ) -> list[Range]:
        """It `follows` if it starts where the last read ended, which need not have been shown."""
        near = (self._runs.get(start // _SLACK + side) for side in (0, -1, 1))
        found = self.run if follows else next(filter(None, near), None)
        if found:
            self._runs.pop(found.end // _SLACK, None)
        elif len(self._runs) >= _MAX_RUNS:
            del self._runs[next(iter(self._runs))]
        self.run = self._runs[end // _SLACK] = found or Run(start, end - start)
        self.run.end = end
        read = Read(start, end, self.run, found is None, missed, window)
        for policy in self.policies:
            if (ranges := policy.on_read(read)) is not None:
                self.read_once = policy.reads_once
                return ranges
        self.read_once = False
        return []

    def close(self) -> None:
        self._habits.missing.closed(id(self._whole))
