"""The reads of a Parquet file, which holds a chunk of each column for each group of rows.

Once a column is asked for, it is fetched for the groups ahead: the square of the number that have
been read in a row, or more if the columns are a small part of the file. So a filter that skips
groups wastes little.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tfio_fs.logic.prefetch.habits import Tables
from tfio_fs.logic.prefetch.patterns import REFILL, Read
from tfio_fs.logic.ranges import Range
from tfio_fs.logic.sizes import KIB

_MOST_IN_A_ROW = 64
_MOST_GAP = 256 * KIB
_RISK = 16  # the first guess may waste one part in so many of the file


class Layout(NamedTuple):
    """What a footer says."""

    size: int
    groups: int
    names: Sequence[str]
    #: Where the chunk of a (group, column) is.
    chunk: Callable[[int, int], Range]

    def ranges(self, groups: Iterable[int], columns: Iterable[int], most: int) -> list[Range]:
        """The chunks, as far as they fit in `most` bytes. Near neighbours share a range."""
        found: list[Range] = []
        chosen = sorted(columns)
        for group in groups:
            for column in chosen:
                start, end = self.chunk(group, column)
                gap = start - found[-1][1] if found else -1
                joins = 0 <= gap <= min(_MOST_GAP, 3 * (end - start))
                most -= end - start + (gap if joins else 0)
                if most < 0:
                    return found
                found.append((found.pop()[0] if joins else start, end + REFILL))
        return found

    def numbers(self, names: frozenset[str]) -> set[int]:
        return {number for number, name in enumerate(self.names) if name in names}


class Columns:
    reads_once = True

    def __init__(self, layout: Layout, tables: Tables, room: int) -> None:
        self._layout, self._tables, self._room = layout, tables, room
        self._asked: set[int] = set()
        self._wanted: set[int] = set()  # also those that the last file suggests
        self._visited: set[int] = set()
        self._expected: set[int] = set()  # the groups that have been visited or guessed
        self._planned: set[Range] = set()

    def on_read(self, read: Read) -> list[Range]:
        touched = self._chunks_in(read)
        groups, columns = {group for group, _ in touched}, {column for _, column in touched}
        if groups <= self._visited and columns <= self._asked:
            return []
        self._visited |= groups
        is_new = not columns <= self._asked
        if is_new:
            self._add_columns(columns)
        group = max(groups)
        ahead = range(group, min(self._layout.groups, group + 1 + self._groups_ahead(group)))
        self._expected.update(ahead)
        # A reader's threads come out of turn, so a new column may be due in earlier groups too.
        behind = sorted(each for each in self._expected if each not in ahead) if is_new else []
        ranges = self._layout.ranges([*ahead, *behind], self._wanted, self._room)
        ranges = [each for each in ranges if each not in self._planned and each[0] >= 0]
        self._planned.update(ranges)
        return ranges

    def _chunks_in(self, read: Read) -> list[tuple[int, int]]:
        """Without one that the read has merely spilled into."""
        layout, width = self._layout, len(self._layout.names)
        numbers = range(layout.groups * width)
        first = bisect_right(numbers, read.start, key=lambda n: layout.chunk(*divmod(n, width))[0])
        found = []
        for number in numbers[max(0, first - 1) :]:
            start, end = layout.chunk(*divmod(number, width))
            if start >= read.end:
                break
            overlap = min(end, read.end) - max(start, read.start)
            if overlap > REFILL or (overlap > 0 and start == read.start):
                found.append(divmod(number, width))
        return found

    def _add_columns(self, columns: set[int]) -> None:
        self._asked |= columns
        if self._names() <= self._tables.columns:
            self._wanted = self._layout.numbers(self._tables.columns)
        else:
            self._wanted = set(self._asked)
            self._tables.columns = self._names()  # now, for the files that are open beside this one

    def _names(self) -> frozenset[str]:
        return frozenset(self._layout.names[column] for column in self._asked)

    def _groups_ahead(self, group: int) -> int:
        in_a_row = 1
        while group - in_a_row in self._visited and in_a_row < _MOST_IN_A_ROW:
            in_a_row += 1
        skips = in_a_row <= min(group, _MOST_IN_A_ROW - 1) and group not in self._expected
        if skips:
            return in_a_row * in_a_row - 1
        if self._tables.reads_every_group:
            return self._layout.groups
        layout = self._layout
        chunks = layout.ranges([group], self._wanted, layout.size)
        cheap = layout.size // _RISK // max(1, sum(end - start for start, end in chunks))
        return in_a_row * max(in_a_row, min(cheap, layout.groups // 2 - 1))

    def close(self) -> None:
        if self._asked:
            chunks = self._layout.ranges([min(self._visited)], self._asked, self._layout.size)
            size = sum(end - start for start, end in chunks) * self._layout.groups
            self._tables.columns, self._tables.share = self._names(), size / self._layout.size
            self._tables.reads_every_group = len(self._visited) == self._layout.groups
