"""The file objects that fsspec's transactions and compression need, on top of our own."""

from __future__ import annotations

import io
from typing import Any

from tfio_fs.files.location import Location
from tfio_fs.files.publishing import UpdatableFile, WritableFile
from tfio_fs.files.writer import Spool, Writer


class _Deferred:
    """A file in a transaction: closing it publishes nothing, committing does."""

    _entered = True  # the transaction owns it, so dropping a text wrapper must not discard it
    _finished = False

    def flush(self) -> None:
        pass

    def close(self: Any) -> None:
        if not self._finished and self._unwinding():
            self.discard()
        self._finished = True

    def commit(self) -> None:
        super().close()  # type: ignore[misc]


class _DeferredWritable(_Deferred, WritableFile):
    pass


class _DeferredUpdatable(_Deferred, UpdatableFile):
    pass


def open_deferred(location: Location, kind: Any, plus: bool) -> Any:
    if plus:
        return _DeferredUpdatable(Spool(location, kind))
    return _DeferredWritable(Writer(location, kind))


class Compressed(io.BufferedIOBase):
    """A compressor that also closes the file under it, which fsspec leaves to the collector."""

    def __init__(self, compressor: Any, file: Any) -> None:
        self._compressor, self._file = compressor, file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return int(self._compressor.write(data))

    def close(self) -> None:
        if not self.closed:
            super().close()
            try:
                self._compressor.close()
            except BaseException:
                self._file.discard()
                raise
            self._file.close()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if kind is None:
            return self.close()
        self._dealloc_warn()
        self._file.__exit__(kind, error, traceback)

    def _dealloc_warn(self, source: object = None) -> None:
        """End the compressor without publishing. A text wrapper calls this when it is dropped."""
        if not self.closed:
            super().close()
            self._compressor.close()

    __del__ = _dealloc_warn
