"""SFTP, through the paramiko client of fsspec's filesystem."""

from __future__ import annotations

import contextlib
import posixpath
import stat as modes
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

from tfio_fs import errors
from tfio_fs.filesystem import DIRECTORY, Entry, FileStat, Reader, WriteMode
from tfio_fs.runtime import fork
from tfio_fs.runtime.pool import check_cancelled
from tfio_fs.stores.fsspec_store.backend import disown
from tfio_fs.stores.fsspec_store.connected import CHANGED, ConnectedStore

_CHUNK = 1 << 20


def _describe(found: Any) -> FileStat:
    if modes.S_ISDIR(found.st_mode):
        return DIRECTORY
    return FileStat(found.st_size, found.st_mtime * 10**9)


def _look(call: Any, name: str) -> Any:
    with errors.ignoring(FileNotFoundError):
        return call(name)
    return None


@contextlib.contextmanager
def _on_failure(explain: Callable[[], object]) -> Iterator[None]:
    """SFTP has codes only for "missing" and "denied". For the rest, `explain` may say more."""
    try:
        yield
    except OSError as error:
        if type(error) is OSError and error.errno is None and not errors.is_interruption(error):
            explain()
        raise


def _decline() -> None:
    raise errors.UnimplementedError("the server cannot replace a file by a rename")


def _refuse_if_there(client: Any, name: str) -> None:
    if _look(client.lstat, name):
        raise errors.AlreadyExistsError("already exists")


def _send(data: IO[bytes], file: Any) -> None:
    """paramiko drops the errors of pipelined writes, unless one that waits comes after them."""
    for chunk in iter(partial(data.read, _CHUNK), b""):
        check_cancelled()
        last = max(0, len(chunk) - file.MAX_REQUEST_SIZE)
        file.set_pipelined(True)
        file.write(chunk[:last])
        file.set_pipelined(False)
        file.write(chunk[last:])
    file.close()  # not after an interrupt, when no reply may come: then its finalizer does it


class SftpStore(ConnectedStore):
    def _set_timeout(self, fs: Any, seconds: float) -> None:
        fs.ftp.get_channel().settimeout(seconds)

    def _hang_up(self, fs: Any) -> None:
        fs.client.close()

    def _is_open(self, fs: Any) -> bool:
        return not fs.ftp.get_channel().closed

    def stat(self, path: str) -> FileStat:
        with self.at(path) as (fs, name):
            if not modes.S_ISLNK((found := fs.ftp.lstat(name)).st_mode):
                return _describe(found)
            # By a directory's version, a walk knows where a link has led it before.
            stat = _describe(fs.ftp.stat(name))
            return stat._replace(version=fs.ftp.normalize(name)) if stat.is_directory else stat

    def is_link(self, path: str) -> bool:
        with self.at(path) as (fs, name):
            found = _look(fs.ftp.lstat, name)
            return found is not None and modes.S_ISLNK(found.st_mode)

    def real_path(self, path: str) -> str:
        with self.at(path) as (fs, name):
            real: str = _look(fs.ftp.normalize, name) or name
            return path.removesuffix(name.rstrip("/")) + real

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        def entry(found: Any) -> Entry:
            if not modes.S_ISLNK(found.st_mode):
                is_directory = modes.S_ISDIR(found.st_mode)
                special = not (is_directory or modes.S_ISREG(found.st_mode))
                return Entry(found.filename, is_directory, _describe(found), False, special)
            target = _look(fs.ftp.stat, posixpath.join(name, found.filename))
            return Entry(found.filename, bool(target and modes.S_ISDIR(target.st_mode)), None, True)

        with self.at(path) as (fs, name):
            return [entry(found) for found in fs.ftp.listdir_attr(name)]

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        return _Handle(self, path)

    def read(self, path: str, offset: int, n: int) -> bytes:
        with contextlib.closing(_Handle(self, path)) as handle:
            return handle.read(offset, n)

    def _stage(self, fs: Any, name: str, staged: str, data: IO[bytes], exclusive: bool) -> None:
        old = None if exclusive else _look(fs.ftp.stat, name)
        if old:  # a rename would replace a read-only file too
            fs.ftp.open(name, "r+").close()
        file = fs.ftp.open(staged, "wx", 0)
        if old:
            with _on_failure(_decline):
                if (new := file.stat()).st_uid != old.st_uid or new.st_gid != old.st_gid:
                    file.chown(old.st_uid, old.st_gid)
                if new.st_mode != old.st_mode:
                    file.chmod(modes.S_IMODE(old.st_mode))
        _send(data, file)
        with _on_failure(_decline):  # the protocol's own rename never replaces
            (fs.ftp.rename if exclusive else fs.ftp.posix_rename)(staged, name)

    def _write_in_place(self, fs: Any, name: str, data: IO[bytes], mode: WriteMode) -> None:
        with _on_failure(lambda: _refuse_if_there(fs.ftp, name) if mode == "x" else None):
            file = fs.ftp.open(name, "wx" if mode == "x" else mode, 0)
        _send(data, file)

    def remove(self, path: str) -> None:
        with self.at(path) as (fs, name):
            fs.ftp.remove(name)

    def make_dir(self, path: str) -> None:
        with self.at(path) as (fs, name), _on_failure(lambda: _refuse_if_there(fs.ftp, name)):
            fs.ftp.mkdir(name)


class _Handle(Reader):
    """An open file keeps its bytes when another is renamed over it."""

    def __init__(self, store: SftpStore, path: str) -> None:
        self._store, self._path = store, path
        if store.stat(path).is_directory:
            raise errors.IsDirectoryError("is a directory")
        with store.at(path) as (fs, name):
            self._fs, self._file = fs, fs.ftp.open(name)
            self.stat = _describe(self._file.stat())
        fork.repair(self)

    def after_fork(self) -> None:
        disown(self._file)

    def read(self, offset: int, n: int) -> bytes:
        with errors.ignoring(FileNotFoundError), self._store.at(self._path) as (fs, name):
            if fs is not self._fs:  # a new connection, after a fault or a fork
                self._file, self._fs = fs.ftp.open(name), fs
            data = b"".join(self._file.readv([(offset, n)]))
            if _describe(self._file.stat()) == self.stat:
                return data
        raise errors.AbortedError(CHANGED)

    def close(self) -> None:
        # At exit, the thread that would bring the reply has been stopped.
        if self._store.locate(self._path)[0].holds(self._fs) and not sys.is_finalizing():
            with errors.ignoring(OSError), self._store.at(self._path) as (fs, _):
                if fs is self._fs:
                    self._file.close()
