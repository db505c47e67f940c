"""A drop-in for tf.io.gfile, on the default Env. docs/gfile.md lists the differences."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tfio_fs import errors
from tfio_fs.env import default as _env
from tfio_fs.files.opening import open_file, parse_mode
from tfio_fs.files.streams import open_binary
from tfio_fs.logic.pattern import Pattern
from tfio_fs.logic.uri import PathLike, to_text
from tfio_fs.trees import globbing

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

__all__ = [
    "GFile",
    "copy",
    "exists",
    "get_registered_schemes",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]

_OVERLAP = 4096


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@contextlib.contextmanager
def _file_is_not_found() -> Iterator[None]:
    try:
        yield
    except errors.NotDirectoryError as error:
        raise errors.NotFoundError(error.message) from error


def _refuse_existing(dst: PathLike, overwrite: bool, operation: str) -> None:
    target = _env.locate(dst)
    if not overwrite and target.peek(operation):
        raise target.error(errors.AlreadyExistsError, operation, "already exists")


def exists(path: PathLike) -> bool:
    return _env.exists(path)


def isdir(path: PathLike) -> bool:
    try:
        return _env.isdir(path)
    except (errors.UnimplementedError, errors.InvalidArgumentError):  # it cannot be one
        return False


def stat(path: PathLike) -> FileStatistics:
    found = _env.stat(path)
    return FileStatistics(found.size, found.mtime_ns, found.is_directory)


def listdir(path: PathLike) -> list[str]:
    with _file_is_not_found():
        return _env.listdir(path)


def mkdir(path: PathLike) -> None:
    try:
        if to_text(path):
            _env.mkdir(path)
    except errors.AlreadyExistsError:
        if not _env.isdir(path):
            raise


def makedirs(path: PathLike) -> None:
    if to_text(path):
        _env.makedirs(path)


def remove(path: PathLike) -> None:
    _env.remove(path)


def rmtree(path: PathLike) -> None:
    with _file_is_not_found():
        _env.rmtree(path)


def copy(src: PathLike, dst: PathLike, overwrite: bool = False) -> None:
    _refuse_existing(dst, overwrite, "copy")
    _env.copy(src, dst, overwrite=overwrite)


def rename(src: PathLike, dst: PathLike, overwrite: bool = False) -> None:
    _refuse_existing(dst, overwrite, "rename")
    _env.move(src, dst, overwrite=overwrite)


def glob(pattern: PathLike | Iterable[PathLike]) -> list[str]:
    if not isinstance(pattern, str | bytes | os.PathLike):
        return [match for one in pattern for match in glob(to_text(one))]
    text = to_text(pattern)
    if Pattern(text.partition("/")[0]).segments:
        text = f"./{text}"
    return globbing.glob(text, _env.locate, recursive=False)


def walk(
    top: PathLike, topdown: bool = True, onerror: Callable[[errors.OpError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    def report(error: errors.OpError) -> None:
        if isinstance(error, errors.NotDirectoryError):
            error = errors.NotFoundError(error.message)
        if onerror:
            onerror(error)
        elif not isinstance(error, errors.NotFoundError):
            raise error

    yield from _env.walk(top, topdown, report, followlinks=True)


def join(path: Any, *paths: Any) -> Any:
    return posixpath.join(path, *paths)


def get_registered_schemes() -> list[str]:
    return _env.schemes()


class GFile(io.IOBase):
    """Opens at its first use. Positions and lengths count bytes, in text too. Not thread-safe."""

    _file: Any = None  # one of tfio_fs's binary files
    _at_end = False
    closed = False

    def __init__(self, name: PathLike, mode: str = "r") -> None:
        self.name, self.mode = name, mode
        self._kind, self._binary, self._updates = parse_mode(mode)

    def readable(self) -> bool:
        return self._kind == "r" or self._updates

    def writable(self) -> bool:
        return self._kind != "r" or self._updates

    seekable = readable

    def _opened(self) -> Any:
        if self.closed:
            raise self._error(errors.InvalidArgumentError, "the file is closed")
        if self._file is None:
            location = _env.locate(self.name)
            if self._kind == "r" and not self._updates:
                self._file = open_binary(location)
            else:
                self._file = open_file(location, self._kind + "b" + "+" * self._updates)
                self._file.eager = True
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

    def _follow(self) -> None:
        """A reader that comes back after the end sees what has been appended since."""
        self._at_end = False
        old = self._file
        if not hasattr(old, "size") or (position := old.tell()) < old.size:
            return
        found = _env.locate(self.name).probe()
        if found is None or found.size <= old.size:
            return
        new, start = open_binary(_env.locate(self.name)), max(0, position - _OVERLAP)
        try:
            old.seek(start)
            new.seek(start)
            if old.read(position - start) != new.read(position - start):
                raise self._error(errors.AbortedError, "the file was overwritten while it was open")
            self._file, new = new, old
        finally:
            new.close()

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
        file = self._reader()
        if n is None:
            n = -1
        elif n < -1:
            raise self._error(errors.InvalidArgumentError, f"cannot read {n} bytes")
        elif n > 1 << 24 and hasattr(file, "size"):  # Python would allocate all of n
            n = min(n, max(0, file.size - file.tell()))
        data = file.read(n)
        self._at_end = n < 0 or (n > 0 and not data)
        return data if self._binary else self._text(file, data)

    def readinto(self, buffer: WriteableBuffer) -> int:
        return int(self._reader().readinto(buffer))

    def readline(self, size: int | None = -1) -> Any:
        file = self._reader()
        line = file.readline(size)
        self._at_end = not line
        return line if self._binary else self._text(file, line).replace("\r\n", "\n")

    def __next__(self) -> Any:
        # readline without its checks, while they cannot matter: this is most programs' hot loop.
        if self._file is not None and self._kind == "r" and not self._at_end:
            line = self._file.readline()
            if line:
                if self._binary:
                    return line
                text = line.decode()
                return text.replace("\r\n", "\n") if "\r" in text else text
            self._at_end = True
        elif line := self.readline():
            return line
        raise StopIteration

    next = __next__

    def write(self, file_content: str | ReadableBuffer) -> None:
        if self._kind == "r" and not self._updates:
            raise self._error(errors.PermissionDeniedError, "the file is not open for writing")
        data = file_content.encode() if isinstance(file_content, str) else file_content
        (self._file or self._opened()).write(data)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:  # type: ignore[override]
        if position is not None:
            if offset is not None:
                raise TypeError("seek takes an offset or a position, not both")
            offset = position
        if offset is None:
            raise TypeError("seek needs an offset")
        self._at_end = False
        file = self._reader()
        if whence not in (0, 1, 2):
            raise self._error(errors.InvalidArgumentError, f"whence {whence} is not 0, 1 or 2")
        size = getattr(file, "size", None)
        if whence:
            offset += file.tell() if whence == 1 else self.size() if size is None else size
        if offset < 0:
            raise self._error(errors.InvalidArgumentError, f"cannot seek to {offset}")
        if size is not None and offset > size:
            file.seek(size)
            self._follow()
            if offset > self._file.size:
                self._file.seek(0, os.SEEK_END)
                raise self._error(errors.OutOfRangeError, f"{offset} is past the end")
        self._file.seek(offset)

    def tell(self) -> int:
        return int(self._opened().tell())

    def size(self) -> int:
        if self.closed or not self.writable():
            return _env.stat(self.name).size
        position = self.tell()
        if not self._updates:
            return position
        size = int(self._file.seek(0, os.SEEK_END))
        self._file.seek(position)
        return size

    def truncate(self, size: int | None = None) -> int:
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
            self._file, self.closed = None, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if kind is None:
            return self.close()
        file, self._file, self.closed = self._file, None, True
        if file is not None:
            file.__exit__(kind, error, traceback)

    def __del__(self) -> None:
        """An open writer publishes itself when dropped, and an unused GFile must not truncate."""
