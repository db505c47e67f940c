"""Reading a local file by position, so that threads and forked children share no cursor.

Other programs change files in place, so each read is followed by a look at the file. One that has
grown and still holds the samples taken earlier has been appended to, which is harmless.
"""

from __future__ import annotations

import io
import os
import time
from stat import S_ISDIR, S_ISREG

from tfio_fs.errors import AbortedError
from tfio_fs.filesystem import FileStat, Reader, StreamOnlyError

_SMALL = 32 * 1024  # read whole when opened
_HEAD, _TAIL = 4096, 16 * 1024  # a tar ends in up to 11 KiB of zeros
_SAMPLES, _SAMPLE = 8, 512
_APPEND_SECONDS = 0.5
_CHANGED = "the file was overwritten while it was open"


def describe(found: os.stat_result) -> FileStat:
    if S_ISDIR(found.st_mode):  # the version lets a walk notice that it is going in circles
        return FileStat(0, found.st_mtime_ns, True, f"{found.st_dev}-{found.st_ino}")
    size, mtime = found.st_size, found.st_mtime_ns
    version = f"{found.st_dev}-{found.st_ino}-{found.st_ctime_ns}-{mtime}-{size}"
    return FileStat(size, mtime, False, version)


class LocalReader(Reader):
    def __init__(self, path: str, wanted: int = 0) -> None:
        """A file of up to `wanted` bytes is read at once."""
        self._file = file = io.FileIO(path)
        self._fd = file.fileno()
        found = os.fstat(self._fd)
        if not S_ISREG(found.st_mode):
            error = StreamOnlyError("a pipe or device can only be read from its start")
            error.stream = io.BufferedReader(file)
            self._file = io.BytesIO()  # type: ignore[assignment]
            raise error
        self.stat = describe(found)
        self._seen, self._size = found.st_mtime_ns, found.st_size
        if self._size <= _SMALL or self._size <= wanted:
            self._read_whole()
        else:
            self._take_samples()

    def _read_whole(self) -> None:
        data = self._file.read(self._size + 1)
        if len(data) != self._size:  # it is growing, or lives in /proc, where sizes are made up
            data += self._file.readall()
            self._size = len(data)
            self.stat = FileStat(self._size, self._seen)
        self._head, self._samples = data, [(0, data)]
        if os.fstat(self._fd).st_mtime_ns != self._seen and not self._has_samples():
            raise AbortedError(_CHANGED)

    def _take_samples(self) -> None:
        size = self._size
        spans = [(size * i // _SAMPLES, _SAMPLE) for i in range(1, _SAMPLES)]
        spans += [(0, _HEAD), (max(0, size - _TAIL), _TAIL)]
        self._head = b""
        self._samples = [(at, os.pread(self._fd, min(n, size - at), at)) for at, n in spans]

    def _has_samples(self) -> bool:
        return all(os.pread(self._fd, len(data), at) == data for at, data in self._samples)

    def _check_appended(self) -> None:
        # An append sets the time before the size, so a look can fall between the two.
        end = time.monotonic() + _APPEND_SECONDS
        while (now := os.fstat(self._fd)).st_size == self.stat.size and time.monotonic() < end:
            time.sleep(0.002)
        if now.st_size <= self.stat.size or not self._has_samples():
            raise AbortedError(_CHANGED)
        self._seen = now.st_mtime_ns

    def grown(self) -> int:
        now = os.fstat(self._fd)
        if now.st_size > self._size and self._has_samples():
            self._seen, self._size = now.st_mtime_ns, now.st_size
            self._take_samples()
        return self._size

    def read(self, offset: int, n: int) -> bytes:
        if offset + n <= len(self._head):
            return self._head[offset : offset + n]
        data = os.pread(self._fd, n, offset)
        if len(data) < n:  # one call gives at most 2 GiB
            if not data:
                raise AbortedError(_CHANGED)
            return data + self.read(offset + len(data), n - len(data))
        if os.fstat(self._fd).st_mtime_ns != self._seen:
            self._check_appended()
        return data

    def read_into(self, offset: int, buffer: memoryview) -> None:
        if self._head:
            return super().read_into(offset, buffer)
        n = os.preadv(self._fd, (buffer,), offset)
        if n < len(buffer):
            if not n:
                raise AbortedError(_CHANGED)
            self.read_into(offset + n, buffer[n:])
        elif os.fstat(self._fd).st_mtime_ns != self._seen:
            self._check_appended()

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._fd = -1
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
