"""`open` for reading: Python's own buffered and text classes over a Reader.

The buffered one is the exact class, since C takes a slower path for each line of a subclass. So
what it lacks (pickling, `size`) is set on the instance.
"""

from __future__ import annotations

import io
import os
import sys
import weakref
from functools import partial
from typing import IO, TYPE_CHECKING, Any, cast

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.errors import FAILURES, convert
from tfio_fs.filesystem import FileStat, Reader, StreamOnlyError, essentials
from tfio_fs.logic.prefetch.patterns import REFILL
from tfio_fs.logic.ranges import position_after_seek
from tfio_fs.reading.cached import CachedReader
from tfio_fs.reading.handles import open_stream
from tfio_fs.reading.random_access import check_same
from tfio_fs.runtime.descriptors import buffered

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_UNCACHED_BUFFER = 1 << 20
_TEXT_CHUNK = 64 * 1024

_open_streams: dict[int, tuple[weakref.ref[io.BufferedReader], int]] = {}


def _after_fork() -> None:
    """A thread that was in a read has left the buffer's lock held. Initialising makes a new one."""
    for ref, buffer_size in list(_open_streams.values()):
        stream: Any = ref()
        if stream is not None and stream.raw is not None:
            position = stream.tell()
            stream.raw.seek(position)
            stream.__init__(stream.raw, buffer_size)


os.register_at_fork(after_in_child=_after_fork)


class _Closed:
    """Takes the place of a closed file's Reader."""

    def __getattr__(self, name: str) -> Any:
        raise ValueError("I/O operation on closed file")


class _Raw(io.RawIOBase):
    """A cursor on a Reader."""

    __slots__ = ("_buffered", "_position", "_reader", "_size", "closed", "name")
    mode = "rb"

    def __init__(self, reader: Reader, name: str, buffered: bool) -> None:
        self.closed = False  # type: ignore[misc]  # a slot: C looks it up for every line
        self._reader, self._size, self._position = reader, reader.stat.size, 0
        self.name, self._buffered = name, buffered

    def readable(self) -> bool:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        return True

    seekable = readable

    def writable(self) -> bool:
        return not self.readable()

    def tell(self) -> int:
        self.readable()
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence or type(offset) is not int or self.closed:
            offset = position_after_seek(offset, whence, self.tell, self._end)
        if offset < 0:
            raise convert(errors.InvalidArgumentError("negative position"), "seek", self.name)
        self._position = offset
        return offset

    def _end(self) -> int:
        self._size = self._reader.grown()
        return self._size

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = buffer if self._buffered else memoryview(buffer).cast("B")
        position, n = self._position, len(view)  # type: ignore[arg-type]
        try:
            if position + n > self._size:
                n = max(0, min(n, self._end() - position))
                view = view[:n]  # type: ignore[index]
            if n:
                self._reader.read_into(position, view)  # type: ignore[arg-type]
        except FAILURES as error:
            raise convert(error, "read", self.name)  # noqa: B904
        self._position = position + n
        return n

    def readall(self) -> bytes:
        position = self._position
        try:
            n = self._end() - position
            data = self._reader.read(position, n) if n > 0 else b""
        except FAILURES as error:
            raise convert(error, "read", self.name)  # noqa: B904
        self._position = position + n if n > 0 else position
        return data

    def fileno(self) -> int:
        fd = self._reader.fileno()
        os.lseek(fd, self._position, os.SEEK_SET)  # for a child process that is given it
        return fd

    def write(self, data: object) -> int:
        raise io.UnsupportedOperation("the file is not open for writing")

    def close(self) -> None:
        if not self.closed:
            reader, self._reader, self._size = self._reader, cast(Reader, _Closed()), -1
            self.closed = True  # type: ignore[misc]
            _open_streams.pop(id(self), None)
            reader.close()
            super().close()

    def __del__(self) -> None:
        if hasattr(self, "closed") and not self.closed and not sys.is_finalizing():
            self.close()


class _Text(io.TextIOWrapper):
    """A subclass, since cloudpickle would put the exact class's whole content in a pickle."""

    __slots__ = ()


def _reduce(
    ref: weakref.ref[Any], location: Location, stat: FileStat, options: Any, protocol: int
) -> tuple[Any, ...]:
    stream: Any = ref()
    try:
        position = stream.tell()
    except OSError as error:
        errors.raise_interruption(error)
        reason = "a text file has no position in a loop or after next(); use readline()"
        raise location.error(errors.FailedPreconditionError, "pickle", reason) from error
    stat = FileStat(*essentials(stat))
    return _reopen, (location.store.recipe, location.address, stat, position, options)


def _reopen(recipe: Any, address: Any, stat: FileStat, position: int, options: Any) -> IO[Any]:
    location = recipe.find(*address)
    buffering, text = options
    stream = open_binary(location, buffering)
    check_same(location, stat, stream.stat)
    if text:
        stream = as_text(stream, location, *text)
    stream.seek(position)
    return stream  # type: ignore[no-any-return]


def open_binary(location: Location, buffering: int = -1) -> Any:
    """Unless it is a pipe's, the file also has `size` and `stat`."""
    try:
        reader = open_stream(location)
    except StreamOnlyError as error:
        return error.stream if buffering else cast(Any, error.stream).detach()
    raw = _Raw(reader, location.uri, buffering != 0)
    stream: Any = raw
    if buffering:
        if buffering <= 1:
            uncached = isinstance(reader, CachedReader) and not reader.caches
            buffering = _UNCACHED_BUFFER if uncached else REFILL
        if isinstance(reader, CachedReader) and buffering <= REFILL:
            reader.refill = buffering
        stream = buffered(io.BufferedReader, raw, buffering)
        _open_streams[id(raw)] = weakref.ref(stream), buffering
    stream.stat, stream.size = reader.stat, reader.stat.size
    _make_picklable(stream, location, reader.stat, (buffering, None))
    return stream


def as_text(stream: Any, location: Location, *text_options: Any) -> Any:
    text: Any = _Text(stream, *text_options)
    if hasattr(stream, "stat"):
        text.stat = stream.stat
    if hasattr(stream, "size"):
        uncached = location.store.remote and not location.store.cached
        text._CHUNK_SIZE = _UNCACHED_BUFFER if uncached else _TEXT_CHUNK
        _make_picklable(text, location, stream.stat, (-1, text_options))
    return text


def _make_picklable(stream: Any, location: Location, stat: FileStat, options: Any) -> None:
    stream.__reduce_ex__ = partial(_reduce, weakref.ref(stream), location.anchored(), stat, options)
