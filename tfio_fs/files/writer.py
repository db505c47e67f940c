"""The raw files under a writing `open`. Only `publish` makes anything visible; `close` discards."""

from __future__ import annotations

import contextlib
import io
import os
import tempfile
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tfio_fs import errors
from tfio_fs.files import streams
from tfio_fs.files.location import Location
from tfio_fs.files.uploads import Parts, start_upload
from tfio_fs.filesystem import FileStat, Progress, Upload, WriteMode
from tfio_fs.logic.readahead import MIB
from tfio_fs.runtime import fork

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_ONE_CALL = 4 * MIB

# A child keeps its parent's staged files alive, since finalizing one may flush or delete it.
_inherited: list[object] = []


def _check(location: Location, mode: WriteMode) -> FileStat | None:
    location.require("append" if mode == "a" else "write", "write")
    if mode == "w" and location.store.fs.implicit_parents:
        return None  # a plain write is one request
    if not location.path:
        raise location.error(errors.NotFoundError, "write", "no such file or directory")
    return location.check_target("write", replace=mode != "x", likely=mode == "a")


def write_bytes(location: Location, data: ReadableBuffer, mode: WriteMode) -> None:
    view = memoryview(data)
    view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
    if len(view) > _ONE_CALL and "open_upload" in location.store.offers:
        with Writer(location, mode, len(view)) as writer:
            writer.send_all([view], int)
        return
    if not location.store.fs.implicit_parents or "write" not in location.store.offers:
        _check(location, mode)
    try:
        with errors.reporting("write", location.uri):
            whole = data if type(data) is bytes else bytes(view)
            location.store.fs.write(location.path, whole, mode == "x")
    finally:
        location.changed()


class RawWriter(io.RawIOBase):
    """Not thread-safe. It belongs to the process that opened it."""

    closed = False  # plain, since C looks it up for every write
    #: What ended the writer early, if anything did.
    failure: BaseException | None = None

    def __init__(self, location: Location, mode: str) -> None:
        self.location, self.name, self.mode = location.anchored(), location.uri, mode
        self._generation = fork.generation
        fork.repair(self)

    def after_fork(self) -> None:
        _inherited.append(self.__dict__.copy())

    @property
    def inherited(self) -> bool:
        return self._generation != fork.generation

    def writable(self) -> bool:
        return True

    def seeks_freely(self) -> bool:
        return True

    def publish(self, durable: bool = False) -> None:
        """Make all that was written visible. Writing may go on."""
        raise NotImplementedError

    def _release(self) -> None:
        raise NotImplementedError

    def _check_usable(self) -> None:
        if self.closed:
            raise self.location.error(errors.InvalidArgumentError, "write", "the file is closed")
        if self.inherited:
            reason = "the file was opened for writing by the parent process"
            raise self.location.error(errors.FailedPreconditionError, "write", reason)

    def _fail(self, error: BaseException) -> BaseException:
        """After any failure the content is in doubt, so it can never be published."""
        self.failure = error
        with contextlib.suppress(OSError):
            self.close()
        if isinstance(error, errors.FAILURES):
            self.failure = errors.convert(error, "write", self.name)
        return self.failure

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        if not self.inherited:
            with errors.reporting("abort", self.name):
                self._release()


class Writer(RawWriter):
    """Modes w, x and a. After it has published, it goes on by appending."""

    _upload: Upload | None = None
    _unsynced = False  # published, but perhaps not yet on the disk

    def __init__(self, location: Location, mode: WriteMode, size: int | None = None) -> None:
        super().__init__(location, mode + "b")
        found = _check(location, mode)
        self._base = found if mode == "a" else None
        self._position = self._end = self._base.size if self._base else 0
        self._appending = mode == "a"
        self._published: FileStat | None = None  # by mode w or x, where the store has no `base`
        if not self._base:
            with errors.reporting("write", self.name):
                self._upload = start_upload(location, mode, None, size)

    def send_all(self, chunks: Iterable[ReadableBuffer], progress: Progress) -> None:
        """Write and publish. `progress` hears of bytes once the store has them."""
        if isinstance(self._upload, Parts):
            self._upload.on_sent, progress = progress, int
        for chunk in chunks:
            progress(self.write(chunk))
        self.publish()

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return not self._appending  # what BufferedWriter needs to let `seek` be tried

    def seeks_freely(self) -> bool:
        return bool(not self._appending and self._upload and self._upload.file.seekable())

    def seek(self, offset: int, whence: int = 0) -> int:
        self._check_usable()
        offset += (0, self._position, self._end)[whence]
        if offset < 0:
            raise self.location.error(errors.InvalidArgumentError, "seek", "negative position")
        # A flush seeks by nothing. Any other seek that stays put is passed on, since that is how
        # zipfile and the like ask whether they can come back later.
        if offset == self._position and (whence == os.SEEK_CUR or self._appending):
            return offset
        if self._appending or self._upload is None:
            raise io.UnsupportedOperation("cannot seek when appending, or after sync()")
        try:
            self._position = self._upload.file.seek(offset)
        except io.UnsupportedOperation:
            raise
        except errors.FAILURES as error:
            raise self._fail(error)  # noqa: B904
        return offset

    def truncate(self, size: int | None = None) -> int:
        self._check_usable()
        size = self._position if size is None else size
        if size != self._end:
            position = self._position
            self.seek(0)
            if self._upload is None or not self.seeks_freely():
                raise io.UnsupportedOperation("cannot truncate this file; use mode 'w+b'")
            if size > self._end:  # a BytesIO does not grow by truncation
                self.seek(size - 1)
                self.write(b"\0")
            self._upload.file.truncate(size)
            self._end = size
            self.seek(position)
        return size

    def write(self, data: ReadableBuffer) -> int:
        self._check_usable()
        try:
            if self._upload is None:
                self._upload = start_upload(self.location, "a", self._base, None)
            self._upload.file.write(data)
            self._upload.file.flush()  # bytes left in its buffer, a forked child writes again
            n = memoryview(data).nbytes
            self._position += n
            self._end = max(self._end, self._position)
        except BaseException as error:
            raise self._fail(error)  # noqa: B904
        return n

    def publish(self, durable: bool = False) -> None:
        self._check_usable()
        try:
            if self._upload is None and durable and self._unsynced:
                self._upload = start_upload(self.location, "a", self._base, None)
            if self._upload is not None:
                self._check_still_ours()
                self._base = self._upload.commit(durable)
                if self._base is None and self.mode != "ab":
                    self._published = self.location.probe("write")
                self._upload, self._appending, self._position = None, True, self._end
                self._unsynced = not durable and not self.location.store.fs.remote
        except BaseException as error:
            raise self._fail(error)  # noqa: B904
        finally:
            self.location.changed()

    def _check_still_ours(self) -> None:
        """Appending to someone else's file would publish bytes that nobody wrote together."""
        then = self._published
        if then and then.size:  # a device or a pipe has no size
            now = self.location.probe("write")
            if now is None or (now.size, now.mtime_ns) != (then.size, then.mtime_ns):
                raise errors.AbortedError("someone else changed the file after it was published")

    def _release(self) -> None:
        upload, self._upload = self._upload, None
        if upload is not None:
            upload.abort()


class Spool(RawWriter):
    """The + modes: a copy in a temporary file, published whole or, in a+, by its new tail."""

    _file: Any = None
    _tail: Writer | None = None

    def __init__(self, location: Location, mode: str) -> None:
        super().__init__(location, mode + "b+")
        self._appends, self._exclusive = mode == "a", mode == "x"
        self._dirty = mode != "r"
        self._tail = Writer(location, "a") if self._appends else None
        if mode == "r":
            location.require("write", "open")
        elif mode != "a":
            _check(location, "x" if self._exclusive else "w")
        self._file = tempfile.TemporaryFile(buffering=0)
        if mode == "r" or (self._tail and self._tail.tell()):
            with streams.open_binary(location) as old, errors.reporting("open", self.name):
                self._load(old)

    def _load(self, old: Any) -> None:
        while chunk := old.read(MIB):
            self._write_all(chunk)
        if not self._appends:
            self._file.seek(0)

    def readable(self) -> bool:
        return True

    seekable = readable

    def readinto(self, buffer: WriteableBuffer) -> int:
        self._check_usable()
        return int(self._file.readinto(buffer))

    def seek(self, offset: int, whence: int = 0) -> int:
        self._check_usable()
        return int(self._file.seek(offset, whence))

    def truncate(self, size: int | None = None) -> int:
        self._check_usable()
        if self._appends:
            raise io.UnsupportedOperation("cannot truncate when appending")
        self._dirty = True
        return int(self._file.truncate(size))

    def _write_all(self, data: ReadableBuffer) -> int:
        view = whole = memoryview(data)
        while view:
            view = view[self._file.write(view) :]
        return len(whole)

    def write(self, data: ReadableBuffer) -> int:
        self._check_usable()
        try:
            self._dirty = True
            if self._tail:
                self._file.seek(0, os.SEEK_END)
                self._tail.write(data)
            return self._write_all(data)
        except BaseException as error:
            raise self._fail(error)  # noqa: B904

    def publish(self, durable: bool = False) -> None:
        self._check_usable()
        try:
            if self._tail:
                self._tail.publish(durable)
            elif self._dirty:
                fd, mode = self._file.fileno(), "x" if self._exclusive else "w"
                size = os.fstat(fd).st_size
                with Writer(self.location, mode, size) as writer:  # type: ignore[arg-type]
                    for offset in range(0, size, MIB):
                        writer.write(os.pread(fd, MIB, offset))
                    writer.publish(durable)
            self._dirty = self._exclusive = False
        except BaseException as error:
            raise self._fail(error)  # noqa: B904

    def _release(self) -> None:
        for part in (self._file, self._tail):
            if part is not None:
                part.close()
