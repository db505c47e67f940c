"""Reading a local file by position, so that threads and forked children share no cursor."""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISREG

from tfio_fs.errors import AbortedError, IsDirectoryError
from tfio_fs.filesystem import BytesReader, FileStat, Reader, StreamOnlyError

_SMALL = 32 * 1024  # read whole when opened
_TAIL = 256
_CHANGED = "the file was overwritten while it was open"


def describe(found: os.stat_result) -> FileStat:
    if S_ISDIR(found.st_mode):  # the version lets a walk notice that it is going in circles
        return FileStat(0, found.st_mtime_ns, True, f"{found.st_dev}-{found.st_ino}")
    version = f"{found.st_dev}-{found.st_ino}-{found.st_ctime_ns}-{found.st_size}"
    return FileStat(found.st_size, found.st_mtime_ns, False, version)


def open_reader(path: str) -> Reader:
    fd = os.open(path, os.O_RDONLY)
    try:
        found = os.fstat(fd)
        size = found.st_size
        if not S_ISREG(found.st_mode):
            if S_ISDIR(found.st_mode):
                raise IsDirectoryError("is a directory")
            error = StreamOnlyError("a pipe or device can only be read from its start")
            error.stream = open(os.dup(fd), "rb")
            raise error
        if size > _SMALL:
            reader = _FileReader(fd, describe(found))
            fd = -1
            return reader
        data = os.read(fd, size + 1)
        if len(data) == size:
            return BytesReader(data, describe(found))
        # It is growing, or it lives in /proc or /sys, where sizes are made up.
        with open(fd, "rb", buffering=0, closefd=False) as rest:
            data += rest.readall()
        return BytesReader(data, FileStat(len(data), found.st_mtime_ns))
    finally:
        if fd >= 0:
            os.close(fd)


class _FileReader(Reader):
    """Other programs overwrite files in place, so each read is followed by a look at the file."""

    _fd = -1

    def __init__(self, fd: int, stat: FileStat) -> None:
        self.stat = stat
        self._seen = stat.mtime_ns
        self._tail = os.pread(fd, _TAIL, stat.size - _TAIL)
        self._fd = fd

    def _check_appended(self) -> None:
        """A file that grew and still has its old last bytes was appended to, which is harmless."""
        now, size = os.fstat(self._fd), self.stat.size
        if now.st_size <= size or os.pread(self._fd, _TAIL, size - _TAIL) != self._tail:
            raise AbortedError(_CHANGED)
        self._seen = now.st_mtime_ns

    def read(self, offset: int, n: int) -> bytes:
        data = os.pread(self._fd, n, offset)
        if len(data) < n:  # one call gives at most 2 GiB
            if not data:
                raise AbortedError(_CHANGED)
            return data + self.read(offset + len(data), n - len(data))
        if os.fstat(self._fd).st_mtime_ns != self._seen:
            self._check_appended()
        return data

    def read_into(self, offset: int, buffer: memoryview) -> None:
        n = os.preadv(self._fd, (buffer,), offset)
        if n < len(buffer):
            if not n:
                raise AbortedError(_CHANGED)
            self.read_into(offset + n, buffer[n:])
        elif os.fstat(self._fd).st_mtime_ns != self._seen:
            self._check_appended()

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    __del__ = close
