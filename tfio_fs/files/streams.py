"""`open` for reading: Python's own buffered and text classes over a Reader.

They are the exact classes, since C takes a slower path for each line of a subclass. So what they
lack (pickling, `size`) is set on the instance.
"""

from __future__ import annotations

import io
import os
import weakref
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from tfio_fs import errors
from tfio_fs.errors import FAILURES, convert
from tfio_fs.files.cached import CachedReader
from tfio_fs.files.location import Location
from tfio_fs.files.random_access import check_same, open_handle
from tfio_fs.filesystem import FileStat, Reader, StreamOnlyError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BUFFER = 8 * 1024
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


class _Raw(io.RawIOBase):
    """A cursor on a Reader."""

    __slots__ = ("_position", "_reader", "_size", "closed", "name")
    mode = "rb"

    def __init__(self, reader: Reader, name: str) -> None:
        self._reader, self._size, self._position = reader, reader.stat.size, 0
        self.name = name
        self.closed = False  # type: ignore[misc]  # a slot: C looks it up for every line

    def readable(self) -> bool:
        return True

    seekable = readable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence:
            offset += self._position if whence == 1 else self._size
        if offset < 0:
            raise convert(errors.InvalidArgumentError("negative position"), "seek", self.name)
        self._position = offset
        return offset

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = buffer if type(buffer) is memoryview else memoryview(buffer).cast("B")
        position, n = self._position, len(view)
        if position + n > self._size:
            n = max(0, self._size - position)
            view = view[:n]
        if n:
            try:
                self._reader.read_into(position, view)
            except FAILURES as error:
                raise convert(error, "read", self.name)  # noqa: B904
            self._position = position + n
        return n

    def readall(self) -> bytes:
        position = self._position
        if position >= self._size:
            return b""
        with errors.reporting("read", self.name):
            data = self._reader.read(position, self._size - position)
        self._position = self._size
        return data

    def close(self) -> None:
        if not self.closed:
            self.closed = True  # type: ignore[misc]
            _open_streams.pop(id(self), None)
            self._reader.close()
            del self._reader


def _reduce(
    ref: weakref.ref[Any], location: Location, stat: FileStat, newline: str | None, protocol: int
) -> tuple[Any, ...]:
    stream: Any = ref()
    text = (stream.encoding, stream.errors, newline) if hasattr(stream, "encoding") else None
    try:
        position = stream.tell()
    except OSError as error:
        reason = (
            "a text file has no position while it is being iterated; use readline(), not next()"
        )
        raise location.error(errors.FailedPreconditionError, "pickle", reason) from error
    return _reopen, (location.store.recipe, location.address, stat, position, text)


def _reopen(recipe: Any, uri: str, stat: FileStat, position: int, text: Any) -> IO[Any]:
    location = recipe.locate(uri)
    stream = open_binary(location)
    check_same(location, stat, stream.stat)
    if text:
        stream = as_text(stream, location, *text)
    stream.seek(position)
    return stream  # type: ignore[no-any-return]


def open_binary(location: Location) -> Any:
    """An io.BufferedReader. Unless it is a pipe's, it also has `size` and `stat`."""
    try:
        reader = open_handle(location, (0, location.store.habits.head), True)
    except StreamOnlyError as error:
        return error.stream
    stream: Any
    if reader.data is not None:
        raw: Any = io.BytesIO(reader.data)
        raw.name, raw.mode = location.uri, "rb"
        stream = io.BufferedReader(raw)
        ref = weakref.ref(stream)
    else:
        uncached = isinstance(reader, CachedReader) and not reader.caches
        buffer_size = _UNCACHED_BUFFER if uncached else _BUFFER
        stream = io.BufferedReader(_Raw(reader, location.uri), buffer_size)
        ref = weakref.ref(stream)
        _open_streams[id(stream.raw)] = ref, buffer_size
    stream.stat = reader.stat
    stream.size = reader.stat.size
    stream.__reduce_ex__ = partial(_reduce, ref, location.anchored(), reader.stat, None)
    return stream


def as_text(
    stream: Any, location: Location, encoding: str, errors: str | None, newline: str | None
) -> IO[str]:
    text: Any = io.TextIOWrapper(stream, encoding, errors, newline)
    text.mode = "r"
    if hasattr(stream, "stat"):
        remote = location.store.fs.remote and not location.store.cached
        text._CHUNK_SIZE = _UNCACHED_BUFFER if remote else _TEXT_CHUNK
        text.__reduce_ex__ = partial(
            _reduce, weakref.ref(text), location.anchored(), stream.stat, newline
        )
    return text  # type: ignore[no-any-return]
