"""tf.io.gfile's file object, over the binary files of `tfio_fs.open`."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING, Any, Self

from tfio_fs import errors
from tfio_fs.env import default as _env
from tfio_fs.logic.uri import PathLike, to_text

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

#: Each mode to (r, w, a or x; whether it is binary; whether it has +). b and t go anywhere.
_MODES = {
    mode[:at] + form + mode[at:]: (mode[0], form == "b", "+" in mode)
    for mode in ("r", "w", "a", "x", "r+", "w+", "a+", "x+")
    for form in ("", "b", "t")
    for at in range(3)
}
#: The bytes compared to tell a file that grew from one that was replaced.
_OVERLAP = 4096
_LARGE = 1 << 24


class GFile(io.IOBase):
    """Opens at its first use. Positions and lengths count bytes, in text too. Not thread-safe."""

    __slots__ = ("_binary", "_plain")  # which the hot loops find faster
    _file: Any = None  # one of tfio_fs's binary files
    _closed_file: Any = None
    _at_end = _entered = False
    closed = False

    def __init__(self, name: PathLike, mode: str = "r") -> None:
        self.name, self.mode = name, mode
        #: The open file, while reading it needs none of the checks in `_reader`.
        self._plain: Any = None
        if mode not in _MODES:
            reason = f"mode {mode!r} is not one of r, w, a, x, with b or t, and +"
            raise self._error(errors.InvalidArgumentError, reason)
        self._kind, self._binary, self._updates = _MODES[mode]

    def readable(self) -> bool:
        return self._kind == "r" or self._updates

    def writable(self) -> bool:
        return self._kind != "r" or self._updates

    def seekable(self) -> bool:
        """TensorFlow refuses in every write-only mode, but binary formats mend their headers."""
        return self.readable() or self._binary

    def _opened(self) -> Any:
        if self.closed:
            raise self._error(errors.InvalidArgumentError, "the file is closed")
        if self._file is None:
            name, mode = to_text(self.name), self._kind + "b" + "+" * self._updates
            if self._kind != "r" and not name.endswith("://"):  # TensorFlow writes `g/` as `g`
                name = name.rstrip("/") or name
            self._file = _env.open(name, mode, publish="flush" if self.writable() else "close")
            if self._entered:
                self._file.__enter__()
            if self._updates:
                self._file.seek(0)
        return self._file

    def _error(self, cls: type[errors.OpError], reason: str) -> errors.OpError:
        return errors.convert(cls(reason), "GFile", to_text(self.name))

    def _reader(self) -> Any:
        if self._kind != "r" and not self._updates:
            raise self._error(errors.PermissionDeniedError, "the file is not open for reading")
        if self._at_end:
            self._follow()
        return self._file or self._opened()

    def _has_read(self, at_end: bool) -> None:
        self._at_end = at_end
        self._plain = None if at_end else self._file

    def _follow(self) -> None:
        """A reader that comes back after the end sees what has been appended since."""
        self._at_end, self._plain = False, None
        old = self._file
        if not hasattr(old, "size") or (position := old.tell()) < old.size:
            return
        if self._stored_size() <= old.size:
            return
        start = old.seek(max(0, position - _OVERLAP))
        try:
            seen = old.read(position - start)  # first: opening evicts the old version's blocks
        finally:
            old.seek(position)
        new = _env.open(self.name, "rb")
        try:
            new.seek(start)
            if new.read(len(seen)) != seen:
                raise self._error(errors.AbortedError, "the file was overwritten while it was open")
            self._file, new = new, old
        finally:
            new.close()

    def _stored_size(self) -> int:
        with errors.ignoring(*errors.ABSENT):
            return _env.stat(self.name).size
        return 0

    def _text(self, file: Any, data: bytes) -> str:
        """Decode, reading on to the end of a character that the length cut."""
        while True:
            try:
                return data.decode()
            except UnicodeDecodeError as error:
                more = file.read(1) if error.reason == "unexpected end of data" else b""
                if not more:
                    raise
                data += more

    def read(self, n: int | None = -1) -> Any:
        if self._plain is not None and self._binary and n and 0 < n <= _LARGE:
            if not (data := self._plain.read(n)):
                self._has_read(at_end=True)
            return data
        file = self._reader()
        if n is None:
            n = -1
        elif n < -1:
            raise self._error(errors.InvalidArgumentError, f"cannot read {n} bytes")
        elif n > _LARGE and hasattr(file, "size"):  # Python would allocate all of n
            n = min(n, max(0, file.size - file.tell()))
        data = file.read(n)
        self._has_read(at_end=n < 0 or (n > 0 and not data))
        return data if self._binary else self._text(file, data)

    def readinto(self, buffer: WriteableBuffer) -> int:
        n = int(self._reader().readinto(buffer))
        self._has_read(at_end=not n)
        return n

    def readline(self, size: int | None = -1) -> Any:
        file = self._reader()
        line = file.readline(size)
        self._has_read(at_end=not line)
        return line if self._binary else self._text(file, line).replace("\r\n", "\n")

    def __next__(self) -> Any:
        if self._plain is not None:
            if line := self._plain.readline():
                if self._binary:
                    return line
                text = line.decode()
                return text.replace("\r\n", "\n") if "\r" in text else text
            self._has_read(at_end=True)
        elif line := self.readline():
            return line
        raise StopIteration

    next = __next__

    def write(self, file_content: str | ReadableBuffer) -> None:
        if self._kind == "r" and not self._updates:
            raise self._error(errors.PermissionDeniedError, "the file is not open for writing")
        data = file_content.encode() if isinstance(file_content, str) else file_content
        file = self._file or self._opened()
        if self._updates and self._kind == "a":  # as in TensorFlow, the read position stays
            position = file.tell()
            file.write(data)
            file.seek(position)
        else:
            file.write(data)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:  # type: ignore[override]
        if position is not None:
            if offset is not None:
                raise TypeError("seek takes an offset or a position, not both")
            offset = position
        if offset is None:
            raise TypeError("seek needs an offset")
        self._at_end = False
        file = self._opened() if self.seekable() else self._reader()
        if whence not in (0, 1, 2):
            raise self._error(errors.InvalidArgumentError, f"whence {whence} is not 0, 1 or 2")
        # Modes w and r+ have no limit, since a write may follow.
        size = self.size() if self._kind == "a" else getattr(file, "size", None)
        if whence:
            offset += file.tell() if whence == 1 else self.size() if size is None else size
        if offset < 0:
            raise self._error(errors.InvalidArgumentError, f"cannot seek to {offset}")
        if size is not None and offset > size:
            file.seek(size)
            self._follow()
            if offset > self._file.seek(0, os.SEEK_END):
                raise self._error(errors.OutOfRangeError, f"{offset} is past the end")
        self._file.seek(offset)

    def tell(self) -> int:
        return int(self._opened().tell())

    def size(self) -> int:
        if self.closed or not self.writable():
            return _env.stat(self.name).size
        if self._file is None and self._kind != "r":  # opening would truncate
            return self._stored_size()
        position = self.tell()
        if self._kind == "a" and not self._updates:
            return position
        size = int(self._file.seek(0, os.SEEK_END))
        self._file.seek(position)
        return size

    def truncate(self, size: int | None = None) -> int:
        if not self.writable():
            raise self._error(errors.PermissionDeniedError, "the file is not open for writing")
        return int(self._opened().truncate(size))

    def flush(self) -> None:
        """Publishes what has been written."""
        if self._file is not None:
            self._file.flush()

    def close(self) -> None:
        if self.closed:
            return
        try:
            if self._file is not None or self._kind != "r":
                self._opened().close()
        finally:
            # Within its `with` block, a wrapper's close leaves the verdict to the block's end.
            self._closed_file, self.closed = self._file, True
            self._file = self._plain = None

    def __enter__(self) -> Self:
        self._entered = True
        if self._file is not None:
            self._file.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if kind is None and not self.closed and self._kind != "r":
                self._opened()
            if (file := self._file or self._closed_file) is not None:
                file.__exit__(kind, error, traceback)
        finally:
            self._file = self._plain = self._closed_file = None
            self.closed = True

    def _dealloc_warn(self, source: object) -> None:
        """A wrapper is being finalized. The file below has to know."""
        if self._file is not None and self.writable():
            self._file._dealloc_warn(source)

    def __del__(self) -> None:
        """An open writer publishes itself when dropped, and an unused GFile must not truncate."""
