"""Replacing a local file atomically, and appending to one."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import tempfile
from stat import S_IMODE, S_ISREG
from typing import IO

from tfio_fs.errors import AlreadyExistsError, PermissionDeniedError
from tfio_fs.filesystem import Upload, WriteMode

_CHUNK = 8 << 20
_UNNAMED = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


def open_upload(path: str, mode: WriteMode, permissions: int = 0o666) -> Upload:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and mode == "x":
        raise AlreadyExistsError("already exists")
    if old and not S_ISREG(old.st_mode):
        return _InPlace(open(path, "wb"))
    if old and path.startswith(("/dev/std", "/dev/fd/", "/proc/", "/sys/")):
        return _InPlace(open(path, "ab"))  # a redirected /dev/stdout must stay the same file
    if old and not os.access(path, os.W_OK, effective_ids=True):
        raise PermissionDeniedError("the file is read-only")
    if mode != "x" and os.path.islink(path):
        path = os.path.realpath(path)
    elif not os.path.isabs(path):  # the working directory may change before the commit
        path = os.path.join(os.getcwd(), path)
    if mode == "a":
        return _Append(path)
    return _Replacement(path, mode == "x", old, permissions)


def _sync_directory(path: str) -> None:
    fd = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


class _InPlace(Upload):
    """A device or a pipe."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def commit(self, durable: bool) -> None:
        self.file.close()


class _Replacement(Upload):
    """Staged beside its target. On Linux it has no name yet, so a kill leaves nothing behind."""

    def __init__(
        self, path: str, exclusive: bool, old: os.stat_result | None, permissions: int
    ) -> None:
        self._path, self._exclusive = path, exclusive
        directory = os.path.dirname(path)
        self._staged = f"{directory}/.tfio-{os.urandom(8).hex()}.tmp"
        permissions = 0o600 if old else permissions
        try:
            fd, self._named = os.open(directory, os.O_WRONLY | _UNNAMED, permissions), False
        except OSError:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            fd, self._named = os.open(self._staged, flags, permissions), True
        self.file = open(fd, "wb", buffering=8192)
        if old:
            # Only root may give a file away, and some filesystems have no owners or modes.
            for owner in (old.st_uid, -1):
                with contextlib.suppress(OSError):
                    os.fchown(fd, owner, old.st_gid)
                    break
            with contextlib.suppress(OSError):
                os.fchmod(fd, S_IMODE(old.st_mode))

    def commit(self, durable: bool) -> None:
        self.file.flush()
        fd = self.file.fileno()
        if durable:
            os.fsync(fd)
        if not self._named:
            # Any dir_fd makes Python call linkat, which can follow the /proc link.
            os.link(f"/proc/self/fd/{fd}", self._staged, src_dir_fd=fd)
            self._named = True
        self.file.close()  # network filesystems report write errors here
        if self._exclusive:
            self._create()
        else:
            os.replace(self._staged, self._path)
        if durable:
            _sync_directory(self._path)

    def _create(self) -> None:
        try:
            os.link(self._staged, self._path)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            open(self._path, "xb").close()
            os.replace(self._staged, self._path)
        else:
            os.unlink(self._staged)

    def abort(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        if self._named:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._staged)


class _Append(Upload):
    """Held back until the commit, then added under a lock so that appenders do not interleave."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.file = tempfile.SpooledTemporaryFile(_CHUNK, dir=os.path.dirname(path))

    def commit(self, durable: bool) -> None:
        with self.file, open(self._path, "ab", buffering=0) as target:
            with contextlib.suppress(OSError):  # without locks, O_APPEND still loses nothing
                fcntl.flock(target, fcntl.LOCK_EX)
            start, written = target.seek(0, os.SEEK_END), 0
            self.file.seek(0)
            try:
                while chunk := memoryview(self.file.read(_CHUNK)):
                    while chunk:
                        n = target.write(chunk)
                        chunk, written = chunk[n:], written + n
            except BaseException:
                if target.seek(0, os.SEEK_END) == start + written:  # no one else has added to it
                    target.truncate(start)
                raise
            finally:
                with contextlib.suppress(OSError):  # closing is not enough if a child has the fd
                    fcntl.flock(target, fcntl.LOCK_UN)
            if durable:
                os.fsync(target.fileno())
                _sync_directory(self._path)
