"""Half-open (start, end) ranges."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from operator import index
from typing import TypeAlias

from tfio_fs.errors import InvalidArgumentError

Range: TypeAlias = tuple[int, int]


def merge(ranges: Iterable[Range], gap: int = 0) -> list[Range]:
    """Sorted, disjoint ranges that cover the given ones, joined where at most `gap` apart."""
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if start >= end:
            continue
        if merged and start - merged[-1][1] <= gap:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def split(start: int, end: int, size: int) -> Iterator[Range]:
    """Cut a range at every multiple of `size`."""
    while start < end:
        cut = min(end, start - start % size + size)
        yield start, cut
        start = cut


def position_after_seek(
    offset: int, whence: int, position: Callable[[], int], size: Callable[[], int]
) -> int:
    current = position()  # which refuses a closed file
    if whence not in (0, 1, 2):
        raise InvalidArgumentError(f"whence {whence} is not 0, 1 or 2")
    if whence == os.SEEK_END:
        return index(offset) + size()
    return index(offset) + (current if whence == os.SEEK_CUR else 0)
