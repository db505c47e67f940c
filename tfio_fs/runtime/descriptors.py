"""Opening files so that no interrupt is lost, and none leaks a descriptor."""

from __future__ import annotations

import io
import os
from typing import Any

from tfio_fs import errors

#: Makes a file that has no name yet, where Linux can give it one later.
UNNAMED = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0


def open_owned(path: str, flags: int, permissions: int = 0o600) -> io.FileIO:
    """`FileIO(os.open(...))`. Chained by `map`, which is C, so no signal handler runs between."""
    mode = "r+b" if flags & os.O_RDWR else "wb" if flags & os.O_WRONLY else "rb"
    return next(map(io.FileIO, map(os.open, [path], [flags], [permissions]), [mode]))


def buffered(cls: Any, raw: Any, size: int) -> Any:
    """`cls(raw, size)`, for one of io's buffered classes.

    They call `raw.tell()` as they are made, and swallow what it raises, even a Ctrl-C. So for that
    call, `tell` is a C function that returns the position.
    """
    raw.tell = raw.tell().__int__
    file = cls(raw, size)
    del raw.tell
    return file


def temporary_file(directory: str | None = None) -> io.BufferedRandom:
    """Flush it after each write: a forked child would write what it has buffered again."""
    import tempfile  # slow to import, and seldom needed

    with errors.ignoring(OSError):
        return io.BufferedRandom(
            open_owned(directory or tempfile.gettempdir(), os.O_RDWR | UNNAMED)
        )
    return tempfile.TemporaryFile()
