"""The file objects of a writing `open`: Python's own classes, reporting events to a Writer."""

from __future__ import annotations

import functools
import io
import itertools
import operator
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tfio_fs.runtime.descriptors import buffered
from tfio_fs.writing.endings import Event, leaving_own_block
from tfio_fs.writing.wrappers import wrapper_is_failing
from tfio_fs.writing.writer import Writer

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_BUFFER = 256 * 1024


class _Reporting:
    writer: Writer

    def attach(self, writer: Writer) -> None:
        self.writer = writer
        # `_enter()` is `writer.entries.append(...); return io.IOBase.__enter__(self)`, built from C
        # functions, in which no signal handler runs. An interrupt in a Python `__enter__` would
        # leave a file that was never entered, and dropping that publishes it.
        refs: Any = itertools.filterfalse(
            writer.entries.append, itertools.repeat(weakref.ref(self))
        )
        self._enter = map(io.IOBase.__enter__, map(operator.call, refs)).__next__

    # lru_cache(0) caches nothing: it is what makes a method of a callable written in C.
    __enter__ = functools.lru_cache(0)(operator.methodcaller("_enter"))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                self.writer.check_not_failed()
            self.writer.happen(leaving_own_block(error), self.drain)
        except OSError as failure:
            if error is None:
                raise
            error.add_note(f"Discarding the write also failed: {failure}")

    def drain(self) -> None:
        """Hand what is buffered to the Writer."""

    def flush(self) -> None:
        """In mode a, makes the bytes visible."""
        self.writer.flushed(self.drain)

    def sync(self) -> None:
        """Publish what has been written, durably. The file stays open."""
        self.writer.check_usable()
        self.writer.happen(Event.SYNC, self.drain)

    def commit(self) -> None:
        """Publish and close, even a file that was opened with publish="commit"."""
        self.writer.check_not_failed()
        self.writer.happen(Event.COMMIT, self.drain)

    def discard(self) -> None:
        """Close without publishing anything further."""
        self.writer.discard()

    def close(self) -> None:
        self.writer.close_called(self.drain)

    def closer(self, handled_at_open: BaseException | None) -> Callable[[], None]:
        """What `close()` would do if it were called here, for another thread to do."""
        failing = wrapper_is_failing(handled_at_open)
        return lambda: self.writer.close_called(self.drain, failing)

    @property
    def version_id(self) -> str | None:
        """Of what was last published, in a bucket with versions."""
        return stat.version_id if (stat := self.writer.published) else None

    def _dealloc_warn(self, source: object) -> None:
        """A wrapper from `io` calls this before `close` only if it is being finalized."""
        self.writer.wrapper_is_dropped = True

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        writer = self.__dict__.get("writer")
        if writer is not None and writer.outermost_id == id(self):
            try:
                writer.dropped(self.drain)
            except Exception:
                if not is_finalizing():  # by then the modules are gone, and all was published
                    raise


class WritableFile(_Reporting, io.BufferedWriter):
    drain = io.BufferedWriter.flush


class UpdatableFile(_Reporting, io.BufferedRandom):
    drain = io.BufferedRandom.flush


class UnbufferedFile(_Reporting, io.RawIOBase):
    def __getattr__(self, name: str) -> Any:
        if name not in ("name", "mode"):
            raise AttributeError(name)
        return getattr(self.writer, name)

    @property
    def closed(self) -> bool:
        return self.writer.closed

    def drain(self) -> None:
        self.writer.flush()

    def readable(self) -> bool:
        return self.writer.readable()

    def writable(self) -> bool:
        return self.writer.writable()

    def seekable(self) -> bool:
        return self.writer.seekable()

    def fileno(self) -> int:
        return self.writer.fileno()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.writer.seek(offset, whence)

    def truncate(self, size: int | None = None) -> int:
        return self.writer.truncate(size)

    def readinto(self, buffer: WriteableBuffer) -> int:
        return self.writer.readinto(buffer)

    def write(self, data: ReadableBuffer) -> int:
        return self.writer.write(data)


class WritableText(_Reporting, io.TextIOWrapper):
    flush = drain = io.TextIOWrapper.flush  # which goes on to the buffer's

    def detach(self) -> Any:
        buffer = super().detach()
        self.writer.hand_to(buffer)
        return buffer


def over(writer: Writer, buffering: int, text: tuple[Any, ...] | None) -> Any:
    """The file object for `open`. `text` holds the arguments of a TextIOWrapper."""
    file: Any
    if not buffering:
        file = UnbufferedFile()
    else:
        cls = UpdatableFile if writer.readable() else WritableFile
        file = buffered(cls, writer, buffering if buffering > 1 else _BUFFER)
    file.attach(writer)
    if text:
        file = WritableText(file, *text)
        file.attach(writer)
    return file
