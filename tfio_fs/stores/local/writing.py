"""Replacing a local file atomically, and appending to one.

A new version is staged beside its target and renamed over it. Where that cannot be done, or would
change who may use the file, it is staged all the same, and then written in place.
"""

from __future__ import annotations

import errno
import fcntl
import io
import os
import time
from stat import S_ISLNK, S_ISREG
from typing import IO

from tfio_fs import errors
from tfio_fs.filesystem import FileStat, Upload, WriteMode
from tfio_fs.logic.uri import scratch_name
from tfio_fs.runtime.descriptors import UNNAMED, open_owned, temporary_file
from tfio_fs.runtime.pool import sleep
from tfio_fs.stores.local import paths
from tfio_fs.stores.local.attributes import imitate
from tfio_fs.stores.local.reading import describe

_CHUNK = 8 << 20
_LOCK_SECONDS = 10.0
#: Names that stand for an open file or a setting, which has to stay the same one.
_SPECIAL = ("/dev/std", "/dev/fd/", "/proc/", "/sys/")
#: These say that the file can only be written in place: it is mounted alone, its directory is
#: sticky or closed, or the filesystem lacks the call.
_ONLY_IN_PLACE = {
    *(errno.EBUSY, errno.EXDEV, errno.EPERM, errno.EACCES, errno.EROFS),
    *(errno.ENOTSUP, errno.ENOSYS, errno.EINVAL),
}
_CHANGED = "someone else has changed the file"


def _stat_or_none(path: str, follow_links: bool = True) -> os.stat_result | None:
    with errors.ignoring(FileNotFoundError):
        return os.stat(path, follow_symlinks=follow_links)
    return None


def _raise_unless_only_in_place(error: OSError) -> None:
    errors.raise_interruption(error)
    if error.errno not in _ONLY_IN_PLACE:
        raise error


def open_upload(
    path: str, mode: WriteMode, size: int | None, if_version: str | None, permissions: int = 0o666
) -> Upload:
    old = _stat_or_none(path, follow_links=False)
    if is_link := old and S_ISLNK(old.st_mode):
        old = _stat_or_none(path)
    if old and mode == "x":
        raise errors.AlreadyExistsError("already exists")
    if old and not S_ISREG(old.st_mode):
        return _Device(open(path, "wb"))
    if old and not os.access(path, os.W_OK, effective_ids=True):
        raise errors.PermissionDeniedError("the file is read-only")
    special = bool(old) and path.startswith(_SPECIAL)
    if mode != "x" and not special and is_link:
        path = paths.real_path(path)
    elif not path.startswith("/"):  # the working directory may change before the commit
        path = os.path.join(os.getcwd(), path)
    if mode == "a":
        return _Append(path, if_version, size)
    upload = _Replacement(path, mode == "x", if_version, old)
    upload.stage(permissions, beside=not special)
    return upload


def _open_locked(path: str, flags: int, if_version: str | None) -> io.FileIO:
    """The file that is at `path` now, locked against other appends and conditional writes."""
    end, pause = time.monotonic() + _LOCK_SECONDS, 0.0001
    while True:
        try:
            file = open_owned(path, flags if if_version else flags | os.O_CREAT, 0o666)
        except FileNotFoundError as error:
            raise (errors.AbortedError(_CHANGED) if if_version else error)  # noqa: B904
        try:
            locked = _try_lock(file)
            if not locked and time.monotonic() > end and if_version:
                raise errors.DeadlineExceededError("another program keeps the file locked")
            if locked or time.monotonic() > end:  # O_APPEND alone still loses nothing
                now = _stat_or_none(path)
                if if_version and not (now and describe(now).version == if_version):
                    raise errors.AbortedError(_CHANGED)
                if now and os.path.samestat(now, os.fstat(file.fileno())):
                    return file
        except BaseException:
            _unlock(file)
            raise
        _unlock(file)
        sleep(pause := min(0.01, pause * 2))


def _try_lock(file: io.FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        errors.raise_interruption(error)
        return not isinstance(error, BlockingIOError)  # else this filesystem has no locks
    return True


def _unlock(file: io.FileIO) -> None:
    with file, errors.ignoring(OSError):  # closing is not enough if a forked child has it too
        fcntl.flock(file, fcntl.LOCK_UN)


def _pour(source: IO[bytes], target: io.FileIO) -> None:
    source.seek(0)
    while chunk := memoryview(source.read(_CHUNK)):
        while chunk:
            chunk = chunk[target.write(chunk) :]


def _sync_directory(path: str) -> None:
    opened: list[int] = []
    try:
        with errors.ignoring(PermissionError):
            opened.extend(map(os.open, [os.path.dirname(path)], [os.O_RDONLY]))  # see open_owned
            os.fsync(opened[0])
    finally:
        if opened:
            os.close(opened[0])


def _make_newer(fd: int, old: os.stat_result | None) -> None:
    """Times move in ticks and inodes are reused, so two versions could otherwise look alike."""
    if old and 0 <= old.st_mtime_ns - (new := os.fstat(fd)).st_mtime_ns < 10**9:
        with errors.ignoring(OSError):
            os.utime(fd, ns=(new.st_atime_ns, old.st_mtime_ns + 1))


class _Device(Upload):
    in_place = True

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def commit(self, durable: bool) -> FileStat:
        self.file.close()
        return FileStat()


class _Replacement(Upload):
    """On Linux the staged file has no name yet, so a kill leaves nothing behind."""

    def __init__(
        self, path: str, exclusive: bool, if_version: str | None, old: os.stat_result | None
    ) -> None:
        self._path, self._exclusive, self._if_version, self._old = path, exclusive, if_version, old
        self._directory = os.path.dirname(path)
        self._staged = f"{self._directory}/{scratch_name()}"
        self._process = os.getpid()
        self._named = False  # `_staged` may exist
        self._renames = False  # the staged file is fit to become the target
        self.file = io.BytesIO()

    def stage(self, permissions: int, beside: bool) -> None:
        try:
            if beside:
                self._stage_beside(0o600 if self._old else permissions)
            else:
                self.file = temporary_file()
        except OSError as error:
            self.abort()
            _raise_unless_only_in_place(error)
            if not (self._old or os.access(self._directory, os.W_OK)):
                raise
            self.file = temporary_file()
        except BaseException:
            self.abort()
            raise

    def _stage_beside(self, permissions: int) -> None:
        try:
            raw = open_owned(self._directory, os.O_RDWR | UNNAMED, permissions)
        except OSError as error:
            errors.raise_interruption(error)
            self._named = True
            raw = open_owned(self._staged, os.O_RDWR | os.O_CREAT | os.O_EXCL, permissions)
        self.file = io.BufferedRandom(raw)
        self._renames = not self._old or imitate(raw.fileno(), self._path, self._old)

    def commit(self, durable: bool) -> FileStat:
        self.file.flush()
        if durable:
            os.fsync(self.file.fileno())
        elif self._named:  # network filesystems report write errors when any descriptor closes
            next(map(os.close, map(os.dup, [self.file.fileno()])))  # see open_owned
        lock = self._if_version and _open_locked(self._path, os.O_WRONLY, self._if_version)
        try:
            found = self._rename() or self._write_in_place(durable)
        finally:
            if lock:
                _unlock(lock)
        self.abort()  # which now only cleans up
        if durable:
            _sync_directory(self._path)
        return describe(found)

    def _rename(self) -> os.stat_result | None:
        """The new file's stat, or None if it has to be written in place."""
        fd = self.file.fileno()
        now = None if self._exclusive else _stat_or_none(self._path)
        if now and self._renames and not (self._old and self._old.st_ctime_ns == now.st_ctime_ns):
            self._renames = imitate(fd, self._path, now)
        if not self._renames:
            return None
        _make_newer(fd, now)
        try:
            # Any dir_fd makes Python call linkat, which can follow the /proc link.
            source = self._staged if self._named else f"/proc/self/fd/{fd}"
            if self._exclusive:
                os.link(source, self._path, src_dir_fd=fd)
                self._unname()
            else:
                if not self._named:
                    self._named = True
                    os.link(source, self._staged, src_dir_fd=fd)
                os.replace(self._staged, self._path)
                self._named = False
        except OSError as error:
            _raise_unless_only_in_place(error)
            return None
        return os.fstat(fd)

    def _write_in_place(self, durable: bool) -> os.stat_result:
        old = _stat_or_none(self._path)
        # In a sticky directory, Linux may refuse O_CREAT on another user's file.
        create = 0 if old else os.O_CREAT
        if self._exclusive:
            create = os.O_CREAT | os.O_EXCL
        with open_owned(self._path, os.O_WRONLY | os.O_TRUNC | create, 0o666) as target:
            try:
                _pour(self.file, target)
            except BaseException:  # the old bytes have gone, so the new ones have to be whole
                target.seek(0)
                _pour(self.file, target)
                raise
            _make_newer(target.fileno(), old)
            if durable:
                os.fsync(target.fileno())
            return os.fstat(target.fileno())

    def _unname(self) -> None:
        if self._named:
            with errors.ignoring(OSError):
                os.unlink(self._staged)
            self._named = False

    def abort(self) -> None:
        self._unname()
        with errors.ignoring(OSError):
            self.file.close()

    def __del__(self) -> None:
        """For an interrupt that came before anyone could call `abort`."""
        if hasattr(self, "file") and not self.file.closed and self._process == os.getpid():
            self.abort()


class _Append(Upload):
    """Held back until the commit, then added under a lock so that appenders do not interleave."""

    def __init__(self, path: str, if_version: str | None, size: int | None) -> None:
        self._path, self._if_version = path, if_version
        small = size is not None and size <= _CHUNK
        self.file = io.BytesIO() if small else temporary_file(os.path.dirname(path))

    def commit(self, durable: bool) -> FileStat:
        size = self.file.seek(0, os.SEEK_END)
        target = _open_locked(self._path, os.O_WRONLY | os.O_APPEND, self._if_version)
        try:
            start = target.seek(0, os.SEEK_END)
            try:
                _pour(self.file, target)
            except BaseException:
                if target.tell() == os.fstat(target.fileno()).st_size < start + size:
                    target.truncate(start)  # no one else has added to it
                raise
            if durable:
                os.fsync(target.fileno())
                _sync_directory(self._path)
            return describe(os.fstat(target.fileno()))
        finally:
            _unlock(target)
            self.file.close()
