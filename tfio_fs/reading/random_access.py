"""Reads by position, with TensorFlow's OUT_OF_RANGE."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import index
from typing import TYPE_CHECKING, Any, Self

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.errors import FAILURES, convert
from tfio_fs.filesystem import FileStat, Reader, essentials
from tfio_fs.logic.ranges import Range
from tfio_fs.reading.cached import CachedReader
from tfio_fs.reading.handles import open_for_ranges

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def check_same(location: Location, then: FileStat, now: FileStat) -> None:
    """For a handle that is being unpickled."""
    if not location.store.remote:  # a local version also changes with chmod, or a new link
        then, now = FileStat(*then[:2]), FileStat(*now[:2])
    if not now.same_version(then):
        raise location.error(errors.AbortedError, "open", "changed since the handle was pickled")


def _reopen(recipe: Any, address: Any, stat: FileStat) -> RandomAccessFile:
    location = recipe.find(*address)
    file = RandomAccessFile(location)
    check_same(location, stat, file.stat)
    return file


class RandomAccessFile:
    """One version of a file. Thread-safe, usable after a fork, and picklable."""

    def __init__(self, location: Location, expected: Sequence[Range] = ()) -> None:
        """`expected` are ranges about to be read. Opening fetches them, saving a round trip."""
        self._location = location.anchored()
        self._reader: Reader | None = open_for_ranges(location, expected)
        self.name = location.uri
        self.stat = self._reader.stat
        self.size = self.stat.size

    @property
    def closed(self) -> bool:
        return self._reader is None

    def read(self, offset: int, n: int) -> bytes:
        """Exactly `n` bytes, or OutOfRangeError with the bytes before the end as `.partial`."""
        reader = self._reader
        if reader is None or type(offset) is not int or type(n) is not int or (offset | n) < 0:
            reader = self._open_reader()
            offset, n = self._checked(offset, n)
        have = n if offset + n <= self.size else max(0, self.size - offset)
        try:
            data = reader.read(offset, have) if have else b""
        except FAILURES as error:
            raise convert(error, "read", self.name)  # noqa: B904
        if have < n:
            raise self._out_of_range(offset, n, data)
        return data

    def read_into(self, offset: int, buffer: WriteableBuffer) -> int:
        """Fill `buffer` and return its size. At the end, fill what there is and fail as `read`."""
        reader, view = self._open_reader(), memoryview(buffer)
        if view.readonly or not view.c_contiguous:
            raise TypeError("the buffer must be writable and contiguous")
        offset, n = self._checked(offset, view.nbytes)
        have = max(0, min(n, self.size - offset))
        view = view.cast("B")[:have] if have else memoryview(b"")
        if have:
            with errors.reporting("read", self.name):
                reader.read_into(offset, view)
        if have < n:
            raise self._out_of_range(offset, n, bytes(view))
        return n

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """`read` for each (offset, n): merged, in parallel, and returned in the order asked."""
        reader, wanted = self._open_reader(), self._ranges(ranges)
        for start, end in wanted:
            if end > max(start, self.size):
                self.read(start, end - start)
        with errors.reporting("read", self.name):
            if isinstance(reader, CachedReader):
                return reader.read_ranges(wanted)
            return [
                reader.read(start, end - start) if end > start else b"" for start, end in wanted
            ]

    def prefetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Start fetching each (offset, n) into the cache, and return at once."""
        reader, wanted = self._open_reader(), self._ranges(ranges)
        if isinstance(reader, CachedReader):
            reader.prefetch(wanted)

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self._open_reader()
        return _reopen, (
            self._location.store.recipe,
            self._location.address,
            FileStat(*essentials(self.stat)),
        )

    def __repr__(self) -> str:
        return f"<RandomAccessFile {errors.redact(self.name)!r}, {self.size} bytes>"

    def _open_reader(self) -> Reader:
        if self._reader is None:
            raise self._location.error(errors.InvalidArgumentError, "read", "the file is closed")
        return self._reader

    def _checked(self, offset: int, n: int) -> tuple[int, int]:
        offset, n = index(offset), index(n)
        if offset < 0 or n < 0:
            reason = f"offset {offset} and length {n} cannot be negative"
            raise self._location.error(errors.InvalidArgumentError, "read", reason)
        return offset, n

    def _ranges(self, ranges: Iterable[tuple[int, int]]) -> list[Range]:
        checked = (self._checked(offset, n) for offset, n in ranges)
        return [(offset, offset + n) for offset, n in checked]

    def _out_of_range(self, offset: int, n: int, before: bytes) -> errors.OpError:
        error = errors.OutOfRangeError(f"asked for {n} bytes at {offset}, but it has {self.size}")
        error.partial = before
        return convert(error, "read", self.name)


def read_slices(location: Location, slices: Sequence[slice]) -> list[bytes]:
    if any(each.step not in (None, 1) for each in slices):
        raise errors.InvalidArgumentError("a slice of a file cannot have a step")
    bounds = [(each.start or 0, each.stop) for each in slices if each.stop is not None]
    with RandomAccessFile(location, [(a, b) for a, b in bounds if 0 <= a < b]) as file:
        spans = (each.indices(file.size) for each in slices)
        return file.read_ranges([(start, max(0, end - start)) for start, end, _ in spans])
