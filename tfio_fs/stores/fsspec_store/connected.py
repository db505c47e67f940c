"""What SFTP and FTP share: one connection that may break, and writes that appear by a rename."""

from __future__ import annotations

import contextlib
import ssl
from abc import abstractmethod
from collections.abc import Iterator
from typing import IO, Any

from tfio_fs import errors
from tfio_fs.filesystem import WriteMode
from tfio_fs.logic.uri import scratch_name
from tfio_fs.runtime.pool import context
from tfio_fs.runtime.retry import PASSING
from tfio_fs.stores.fsspec_store.failures import as_status
from tfio_fs.stores.fsspec_store.generic import GenericStore

CHANGED = "the file was overwritten or deleted while it was open"
_BROKEN = (EOFError, ConnectionError, ssl.SSLError)


def beside(name: str, mark: str = "") -> str:
    """A hidden name in the same directory."""
    return f"{name.rpartition('/')[0]}/{scratch_name(mark)}"


class ConnectedStore(GenericStore):
    """It calls the backend's client, `fs.ftp`: paramiko's or ftplib's."""

    @abstractmethod
    def _set_timeout(self, fs: Any, seconds: float) -> None: ...

    @abstractmethod
    def _hang_up(self, fs: Any) -> None: ...

    def _is_open(self, fs: Any) -> bool:
        return True

    @abstractmethod
    def _stage(self, fs: Any, name: str, staged: str, data: IO[bytes], exclusive: bool) -> None:
        """Write `staged`, with the old file's permissions, and rename it to `name`.

        PermissionError or UnimplementedError says that the file can only be written in place.
        """

    @abstractmethod
    def _write_in_place(self, fs: Any, name: str, data: IO[bytes], mode: WriteMode) -> None: ...

    @contextlib.contextmanager
    def at(self, path: str) -> Iterator[tuple[Any, str]]:
        with super().at(path) as (fs, name):
            try:
                with as_status():
                    self._set_timeout(fs, context.patience)
                    yield fs, name
            except BaseException as error:
                interrupted = errors.is_interruption(error)
                hung_up = isinstance(error.__cause__, _BROKEN) or not self._is_open(fs)
                # A reply may still be on its way, and would be taken for the next call's.
                if interrupted or hung_up or isinstance(error, PASSING):
                    self.locate(path)[0].drop(fs)
                    self._hang_up(fs)
                if hung_up and not interrupted:
                    raise errors.UnavailableError("the server has hung up") from error
                raise

    def put(self, path: str, data: IO[bytes], mode: WriteMode) -> None:
        if mode != "a":
            target = self.real_path(path) if mode == "w" and self.is_link(path) else path
            staged = beside(target)
            try:
                with self.at(target) as (fs, name):
                    return self._stage(fs, name, self.locate(staged)[1], data, mode == "x")
            except BaseException as error:
                with errors.ignoring(OSError):
                    self.remove(staged)
                if not isinstance(error, errors.PermissionDeniedError | errors.UnimplementedError):
                    raise
            data.seek(0)
        with self.at(path) as (fs, name):
            self._write_in_place(fs, name, data, mode)
