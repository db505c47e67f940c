"""What `sync` remembers: which versions of a source's files are known to equal the target's.

An entry is a hash of two versions that hold the same bytes. That stays true for ever, so entries
are only ever added, by any number of processes, and losing some costs nothing but time. For the
same reason, no fault here is an error.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import time
from array import array
from bisect import bisect_left
from collections.abc import Iterator

from tfio_fs import errors

_ENTRY = 8
_UNUSED_SECONDS = 90 * 24 * 3600


def _hash(value: object) -> bytes:
    return hashlib.blake2b(ascii(value).encode(), digest_size=_ENTRY).digest()


def _folder() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(cache):
        raise errors.NotFoundError("there is no home directory")
    return f"{cache}/tfio_fs/sync"


class Ledger:
    """The file of one target. `add` is thread-safe."""

    def __init__(self, target: object) -> None:
        self._name = _hash(target).hex()
        self._file: io.FileIO | None = None
        data = None
        with errors.ignoring(OSError), open(f"{_folder()}/{self._name}", "rb") as file:
            data = file.read()
        #: This target has not been synced from here before.
        self.is_new = data is None
        self._is_torn = bool(data and len(data) % _ENTRY)
        whole = data[: len(data) - len(data) % _ENTRY] if data else b""
        self._known = array("Q", sorted(array("Q", whole)))
        #: The entries that were asked for and found, and those that wait for the file.
        self._used, self._waiting = bytearray(), bytearray()

    def holds(self, fact: object) -> bool:
        entry = _hash(fact)
        (number,) = memoryview(entry).cast("Q")
        at = bisect_left(self._known, number)
        found = at < len(self._known) and self._known[at] == number
        if found:
            self._used += entry
        return found

    def add(self, fact: object) -> None:
        if self._file is None:
            self._waiting += _hash(fact)
        else:
            with errors.ignoring(OSError, ValueError):  # closed, after an interrupt
                self._file.write(_hash(fact))

    @contextlib.contextmanager
    def writing(self, files: int) -> Iterator[None]:
        """Within the block, `add` writes to the disk at once. `files` counts the target's files."""
        with errors.ignoring(OSError):
            os.makedirs(folder := _folder(), 0o700, exist_ok=True)
            self._file = file = io.FileIO(f"{folder}/{self._name}", "a")
            if self._is_torn or len(self._known) > 2 * files:  # most are of versions that have gone
                file.truncate(0)
                file.write(self._used)
            file.write(self._waiting)
            os.utime(file.fileno())
            if self.is_new:
                _remove_unused(folder)
        try:
            yield
        finally:
            if self._file:
                with errors.ignoring(OSError):
                    self._file.close()


def _remove_unused(folder: str) -> None:
    with os.scandir(folder) as found:
        for entry in found:
            if entry.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                os.unlink(entry)
