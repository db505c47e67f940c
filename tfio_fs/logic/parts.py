"""The sizes of the parts of an upload.

Some stores need all parts but the last to be equal, so they are until 50 GiB, and only then grow.
An append copies what the object holds, inside the store, as its first parts. The remainder that
does not divide evenly is *resent*: downloaded, and sent again with the first new bytes.
"""

from __future__ import annotations

from math import ceil
from typing import NamedTuple

from tfio_fs.errors import ResourceExhaustedError
from tfio_fs.logic import ranges

_USUAL = 8 << 20
_EQUAL_PARTS = 6400
_PARTS_PER_DOUBLING = 200
_MOST_COPIED = 3000
_LARGE_COPY = 1 << 30


class Limits(NamedTuple):
    smallest: int = 5 << 20
    largest: int = 5 << 30
    count: int = 10_000  # type: ignore[assignment]
    #: One size for all parts, if the user has set one.
    fixed: int | None = None


class Layout:
    """For `kept` old bytes and then new ones, `total` in all if that is known. Immutable.

    With `few`, no more than one part's worth of new bytes comes, so the copied parts are large.
    """

    def __init__(self, limits: Limits, kept: int, total: int | None, few: bool = False) -> None:
        if total is not None and total > limits.count * (limits.fixed or limits.largest):
            raise ResourceExhaustedError(f"{total} bytes do not fit in {limits.count} parts")
        self._limits, self._grows = limits, not limits.fixed and total is None
        usual = max(_USUAL, limits.smallest)
        if limits.fixed:
            self._size = limits.fixed
        elif kept >= (limits.smallest if few else usual):
            count = min(max(1, kept // usual), _MOST_COPIED)
            if few:
                count = min(count, ceil(kept / _LARGE_COPY))
            self._size = kept // max(count, ceil(kept / limits.largest))
        elif total is not None and not kept:
            self._size = max(limits.smallest, ceil(total / limits.count))
        else:
            self._size = usual
        self.resent = kept % self._size
        self.copies = list(ranges.split(0, kept - self.resent, self._size))

    def part_size(self, index: int) -> int:
        """Of the new bytes in a part, counted from the first that is not copied."""
        number = index + len(self.copies)
        if number >= self._limits.count:
            raise ResourceExhaustedError(
                f"the object needs more than {self._limits.count} parts; set a larger part_size"
            )
        if self._grows and number >= _EQUAL_PARTS:
            doublings = 1 + (number - _EQUAL_PARTS) // _PARTS_PER_DOUBLING
            return min(self._limits.largest, self._size << doublings)
        return self._size - (0 if index else self.resent)

    def is_even(self, parts: int) -> bool:
        return not self._grows or parts <= _EQUAL_PARTS
