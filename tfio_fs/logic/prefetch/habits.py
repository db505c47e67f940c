"""What the handles of one Env learn from each other."""

from __future__ import annotations

from tfio_fs.logic.prefetch.link import UNIT
from tfio_fs.logic.sizes import KIB, MIB

#: What a file object asks for as it opens, unless files are being read whole.
HEAD = 512 * KIB

_MOST_AT_OPENING = 32 * MIB
_RECENT_MISSES = 256


class Account:
    """The bytes that one kind of guess may still risk. Guesses that are read earn them back."""

    def __init__(self, limit: int) -> None:
        self.balance = self._limit = limit

    def spend(self, count: int) -> None:
        self.balance = max(0, self.balance - count)

    def earn(self, count: int) -> None:
        self.balance = min(self._limit, self.balance + count)

    def buys(self, cost: int, lost_so_far: int) -> bool:
        """With no balance, it still does once the misses that it would end have cost as much."""
        if cost > max(self.balance, lost_so_far):
            return False
        self.spend(cost)
        return True


class Openings:
    """How much to ask for as a file opens, when its size is not yet known."""

    def __init__(self) -> None:
        self._sizes = (0, 0)  # of the last two files, or 0 for one that was not read through
        self.last_size = UNIT

    def closed(self, size: int, read_through: bool) -> None:
        self.last_size = size
        self._sizes = (self._sizes[1], size if read_through else 0)

    @property
    def reads_through(self) -> bool:
        return self._sizes[1] > 0

    @property
    def expected(self) -> int:
        if max(self._sizes) <= _MOST_AT_OPENING and min(self._sizes) > UNIT:
            return min(self._sizes)
        return UNIT if self._sizes[1] > HEAD else HEAD


class MissingFiles:
    """The open files that have missed the cache lately, and so would each like to be in it."""

    def __init__(self) -> None:
        self._files: dict[int, tuple[int, int]] = {}  # a handle's id to its size and its last miss
        self._misses = 0

    def missed(self, handle: int, size: int) -> None:
        self._misses += 1
        self._files[handle] = size, self._misses

    def closed(self, handle: int) -> None:
        self._files.pop(handle, None)

    def total_size(self) -> int:
        recent = self._misses - _RECENT_MISSES
        return sum(size for size, when in list(self._files.values()) if when > recent)


class Tables:
    """How the last Parquet files were read."""

    def __init__(self) -> None:
        self.columns: frozenset[str] = frozenset()
        self.reads_every_group = False
        #: The part of a file's bytes that those columns were.
        self.share = 0.0
        self.footer_size = 64 * KIB


class Habits:
    def __init__(self, cache_bytes: int) -> None:
        self.cache_bytes = cache_bytes
        #: For the read-ahead of all handles together.
        self.room = cache_bytes * 3 // 8
        #: The ids of the handles that divide the room.
        self.reading_ahead: set[int] = set()
        self.streams, self.regions = Account(self.room), Account(self.room // 2)
        self.whole_files, self.next_files = Account(self.room), Account(self.room)
        self.openings, self.missing, self.tables = Openings(), MissingFiles(), Tables()
