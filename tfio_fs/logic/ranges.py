"""Half-open (start, end) ranges."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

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
