"""Whole files and trees in the disk cache, for programs that need a path.

In the folder `files`, beside the blocks of format 1, an entry is named by a hash of its key:

- `<32 hex>/`: the files. They are filled in as `<32 hex>.part/`, and that is then renamed.
- `<32 hex>.use`: their size, as 20 digits. Its modification time is the last use. Each user holds a
  shared lock on it, so whoever can lock it alone may evict the entry.
- `<32 hex>.fill`: locked by the one process that downloads, while the others wait.
"""

from __future__ import annotations

import fcntl
import io
import os
import shutil
from collections.abc import Callable

from tfio_fs import errors
from tfio_fs.runtime.descriptors import open_owned
from tfio_fs.runtime.pool import sleep

USE = ".use"


def _locked(path: str, how: int, wait: bool = True) -> io.FileIO | None:
    while True:
        file = open_owned(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
        try:
            with errors.ignoring(BlockingIOError, FileNotFoundError):
                fcntl.flock(file, how | fcntl.LOCK_NB)
                if os.path.samestat(os.stat(path), os.fstat(file.fileno())):  # else just evicted
                    return file
        except BaseException:
            file.close()
            raise
        file.close()
        if not wait:
            return None
        sleep(0.02)


def size_of(use: str) -> int:
    with open(use, "rb") as file:
        text = file.read(20)
    return int(text) if text.isdigit() else 0


def evict(use: str) -> bool:
    """False if it is in use."""
    if (lock := _locked(use, fcntl.LOCK_EX, wait=False)) is None:
        return False
    with lock:
        stem = use.removesuffix(USE)
        for folder in (stem, f"{stem}.part"):
            shutil.rmtree(folder, ignore_errors=True)
        for path in (f"{stem}.fill", use):
            with errors.ignoring(FileNotFoundError):
                os.unlink(path)
    return True


class HeldFolder:
    """An entry that cannot be evicted until it is closed."""

    def __init__(self, path: str) -> None:
        self.path = path
        lock = _locked(path + USE, fcntl.LOCK_SH)
        assert lock
        self._lock = lock
        os.utime(lock.fileno())

    @property
    def size(self) -> int:
        return size_of(self.path + USE)

    def declare(self, size: int) -> None:
        os.pwrite(self._lock.fileno(), b"%020d" % size, 0)

    def ensure(self, is_whole: Callable[[str], bool], fill: Callable[[str], None]) -> None:
        if is_whole(self.path):
            return
        lock, staged = _locked(f"{self.path}.fill", fcntl.LOCK_EX), f"{self.path}.part"
        assert lock
        try:
            if not is_whole(self.path):
                for folder in (self.path, staged):
                    shutil.rmtree(folder, ignore_errors=True)
                os.mkdir(staged, 0o700)
                fill(staged)
                os.rename(staged, self.path)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
            with lock:
                fcntl.flock(lock, fcntl.LOCK_UN)  # a child that was forked meanwhile has it too

    def close(self) -> None:
        self._lock.close()
