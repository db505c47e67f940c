"""What a writer has written and not yet published, in one of three forms.

A `Fresh` file streams into an Upload. Once it is published, or in mode a, only a `Tail` is added to
what the store has. Anything else is done on a `Spool`, a copy in a temporary file. A method that
returns a Draft gives the one to go on with. None is thread-safe.
"""

from __future__ import annotations

import contextlib
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import FileStat, Options, Upload, WriteMode
from tfio_fs.reading.random_access import RandomAccessFile
from tfio_fs.reading.streams import open_binary
from tfio_fs.runtime.descriptors import temporary_file
from tfio_fs.writing.uploads import check_writable, commit, send, start_conditional, start_upload

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_CHUNK = 1 << 20
_MOST_HELD = 8 << 20
_CHANGED = "someone else has changed the file"


def open_draft(location: Location, kind: Any, updates: bool, options: Options) -> Draft:
    """`kind` is r, w, a or x; `updates` is the mode's +."""
    if options.if_version and location.store.remote and kind in "ra":
        # These modes settle for a look where a server ignores conditions, which if_version may not.
        check_writable(location, "w")
        start_upload(location, "w", None, 0, options).abort()
    if kind == "r":
        location.require("write", "open")
        location.require_file_name("open")
        location.store.options_keyword(options, "write")
        try:
            return Spool(location, kind, options).load()
        except errors.NotFoundError as error:
            if options.if_version:
                raise errors.AbortedError(_CHANGED) from error
            raise
    if kind == "w" and not updates and location.store.built_in and location.os_path:
        location.require_file_name("write")
        try:  # the system makes the checks, and they are repeated only for the right error
            return Fresh(location, start_upload(location, kind, None, None, options), options)
        except OSError as error:
            errors.raise_interruption(error)
            check_writable(location, kind)
            raise
    base = check_writable(location, kind)
    if kind != "a" and not updates:
        return Fresh(location, start_upload(location, kind, None, None, options), options)
    # Starting an upload finds out now what would refuse it later.
    upload = start_upload(location, kind, base, 0, options)
    if upload.in_place:
        return Fresh(location, upload, options)
    upload.abort()
    if kind == "a" and options.if_version and not (base and base.version == options.if_version):
        raise errors.AbortedError(_CHANGED)
    if not updates:
        return Tail(location, base, options, shared=True)
    spool = Spool(location, kind, options)
    return spool.load() if base else spool


def _relabels(options: Options) -> bool:
    """Whether there is something to publish even if no byte is written."""
    return options.content_type is not None or options.metadata is not None


class Draft(ABC):
    #: An interrupt during `publish` leaves it fit for another try.
    recovers = False

    @abstractmethod
    def tell(self) -> int: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def seek(self, position: int) -> Draft: ...

    @abstractmethod
    def write(self, data: memoryview) -> Draft: ...

    @abstractmethod
    def truncate(self, size: int) -> Draft: ...

    @abstractmethod
    def descriptor(self) -> tuple[Draft, int]:
        """For a local file."""

    @abstractmethod
    def publish(self, durable: bool) -> Draft: ...

    @abstractmethod
    def close(self) -> None:
        """Drop what is not published."""

    def stored(self) -> FileStat | None:
        """The version in the store that it last published, or else began with."""
        return None

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        """For the + modes."""
        raise NotImplementedError


class Fresh(Draft):
    def __init__(self, location: Location, upload: Upload, options: Options) -> None:
        self._location, self._upload, self._options = location, upload, options
        self._file, self._written = upload.file, 0

    def seekable(self) -> bool:
        return self._file.seekable()

    def tell(self) -> int:
        return self._file.tell() if self._file.seekable() else self._written

    def size(self) -> int:
        position = self._file.tell()
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(position)
        return size

    def seek(self, position: int) -> Draft:
        self._file.seek(position)
        return self

    def write(self, data: memoryview) -> Draft:
        self._file.write(data)
        self._file.flush()  # bytes left in its buffer, a forked child would write again
        self._written += len(data)
        return self

    def truncate(self, size: int) -> Draft:
        if size > self.size():  # a BytesIO does not grow by truncation
            position = self.tell()
            self.seek(size - 1).write(memoryview(b"\0"))
            self.seek(position)
        self._file.truncate(size)
        return self

    def descriptor(self) -> tuple[Draft, int]:
        return self, self._file.fileno()

    def publish(self, durable: bool) -> Draft:
        if self._upload.in_place:
            return self
        position = self.tell()
        stat = commit(self._upload, self._location, durable)
        tail = Tail(self._location, stat, self._options._replace(if_version=None), shared=False)
        tail.position, tail.is_durable = position, durable
        return tail

    def close(self) -> None:
        self._upload.abort()


class Tail(Draft):
    """Bytes to add to the end of `base`, the stored version.

    In mode a the file is `shared`: others may append too. Otherwise, their changes are an error.
    """

    def __init__(
        self, location: Location, base: FileStat | None, options: Options, shared: bool
    ) -> None:
        self._location, self._base, self._options, self._shared = location, base, options, shared
        self.position = self._size = base.size if base else 0
        self.is_durable = True
        self._held = bytearray()
        self._upload: Upload | None = None  # once there is too much to hold
        self._in_doubt = 0  # held bytes whose publishing was interrupted
        self._direct: io.FileIO | None = None
        self._relabels = shared and _relabels(options)

    def stored(self) -> FileStat | None:
        return self._base

    @property
    def recovers(self) -> bool:  # type: ignore[override]
        return self._upload is None

    def tell(self) -> int:
        return self.position

    def size(self) -> int:
        return self._size

    def seek(self, position: int) -> Draft:
        if not self._shared and position != self.position:
            return self._as_spool().seek(position)
        self.position = position
        return self

    def write(self, data: memoryview) -> Draft:
        if not self._shared and self.position != self._size:
            return self._as_spool().write(data)
        if self._upload is None and len(self._held) + len(data) > _MOST_HELD:
            self._settle()
            self._upload = self._start(None)
            self._upload.file.write(self._held)
            self._held.clear()
        if self._upload is None:
            self._held += data
        else:
            self._upload.file.write(data)
            self._upload.file.flush()
        self.position = self._size = self._size + len(data)
        return self

    def truncate(self, size: int) -> Draft:
        return self if size == self._size and not self._shared else self._as_spool().truncate(size)

    def descriptor(self) -> tuple[Draft, int]:
        if not self._shared:
            return self._as_spool().descriptor()
        # The file itself, since a child process may go on logging to it after this one is closed.
        self._direct = self._direct or io.FileIO(str(self._location.os_path), "ab")
        return self, self._direct.fileno()

    def publish(self, durable: bool) -> Draft:
        self._settle()
        unsynced = durable and not self.is_durable and not self._location.store.remote
        if self._upload is not None:
            stat = commit(self._upload, self._location, durable)
        elif self._held or self._base is None or unsynced or self._relabels:
            self._in_doubt = len(self._held)
            upload = self._start(self._in_doubt)
            stat = send(upload, self._location, [bytes(self._held)], durable=durable)
        else:
            return self
        options = self._options._replace(if_version=None)
        if self.position == self._size:
            self.position = stat.size
        self._base, self._size, self._options, self.is_durable = stat, stat.size, options, durable
        self._upload, self._held, self._in_doubt, self._relabels = None, bytearray(), 0, False
        return self

    def _start(self, size: int | None) -> Upload:
        if self._base and not self._shared:
            return start_conditional(self._location, "a", self._base, size, self._options)
        return start_upload(self._location, "a", self._base, size, self._options)

    def _settle(self) -> None:
        """Find out whether an interrupted append landed."""
        n, start = self._in_doubt, self._base.size if self._base else 0
        if n:
            with errors.ignoring(*errors.ABSENT), RandomAccessFile(self._location) as file:
                if file.size >= start + n and file.read(start, n) == self._held[:n]:
                    self._base, self._held, self._in_doubt = file.stat, self._held[n:], 0
            self._in_doubt = 0

    def _as_spool(self) -> Draft:
        if self._upload is not None:
            raise io.UnsupportedOperation("too much has been added to go back; use mode 'w+b'")
        self._settle()
        spool = Spool(self._location, "a" if self._shared else "r", self._options)
        if self._base:
            spool.load(None if self._shared else self._base).seek(self._base.size)
        spool.write(memoryview(self._held))
        self.close()
        return spool.seek(self.position)

    def close(self) -> None:
        if self._direct:
            self._direct.close()
        if self._upload is not None:
            self._upload.abort()


class Spool(Draft):
    """Published whole or, where it has only grown since it was last published, by its new end."""

    def __init__(self, location: Location, kind: str, options: Options) -> None:
        self._location, self._kind, self._options = location, kind, options
        self._base: FileStat | None = None  # what the store holds, as far as this writer knows
        self._unchanged = 0  # so many bytes at the start are as in `_base`
        self._appends = kind == "a"  # whether growth is sent as an append, which is not atomic
        self._lent = False  # the user has the descriptor, so any byte may change unseen
        self._is_durable = False
        self._relabels = _relabels(options)
        self._file = temporary_file()

    def stored(self) -> FileStat | None:
        return self._base

    def load(self, expected: FileStat | None = None) -> Spool:
        with contextlib.closing(open_binary(self._location, 0)) as old:
            if not hasattr(old, "stat"):
                raise io.UnsupportedOperation("a pipe or device cannot be updated")
            wanted = expected.version if expected else self._options.if_version
            if wanted not in (None, old.stat.version):
                raise errors.AbortedError(_CHANGED)
            self._file.writelines(iter(lambda: old.read(min(_CHUNK, old.size - old.tell())), b""))
            self._base, self._unchanged, self._is_durable = old.stat, old.size, True
        if expected is not None:
            self._appends = True
        self._file.flush()
        self._file.seek(0, os.SEEK_END if self._kind == "a" else os.SEEK_SET)
        return self

    def tell(self) -> int:
        return self._file.raw.tell()

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def seek(self, position: int) -> Draft:
        self._file.raw.seek(position)
        return self

    def readinto(self, buffer: WriteableBuffer) -> int:
        return self._file.raw.readinto(buffer) or 0

    def write(self, data: memoryview) -> Draft:
        if not data:
            return self
        if self._kind == "a":
            self._file.raw.seek(0, os.SEEK_END)
        self._unchanged = min(self._unchanged, self.tell())
        while data:
            data = data[self._file.raw.write(data) :]
        return self

    def truncate(self, size: int) -> Draft:
        self._unchanged = min(self._unchanged, size)
        self._file.raw.truncate(size)
        return self

    def descriptor(self) -> tuple[Draft, int]:
        self._lent = True
        return self, self._file.fileno()

    def _chunks(self, start: int, end: int) -> Iterator[bytes]:
        return (os.pread(self._file.fileno(), _CHUNK, at) for at in range(start, end, _CHUNK))

    def publish(self, durable: bool) -> Draft:
        location, base, options, size = self._location, self._base, self._options, self.size()
        start = base.size if base else 0
        only_grew = self._unchanged == start and not self._lent
        unsynced = durable and not self._is_durable and not location.store.remote
        if base and only_grew and size == start and not (unsynced or self._relabels):
            return self
        if only_grew and self._kind == "a":
            upload = start_upload(location, "a", base, size - start, options)
        elif base and only_grew and self._appends and "append" in location.store.offers:
            upload = start_conditional(location, "a", base, size - start, options)
        elif base:
            options = location.store.with_supported(options, "write", preserve=True)
            upload, start = start_conditional(location, "w", base, size, options), 0
        else:
            mode: WriteMode = "w" if self._kind == "w" else "x"
            upload = start_upload(location, mode, None, size, options)
        stat = send(upload, location, self._chunks(start, size), durable=durable)
        # If another appender came between, this copy lacks its bytes and must never replace them.
        self._base = stat if stat.size == size else FileStat(size, version="lacks some bytes")
        self._unchanged, self._appends, self._is_durable = size, True, durable
        self._options, self._relabels = self._options._replace(if_version=None), False
        return self

    def close(self) -> None:
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()
