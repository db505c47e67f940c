"""The file objects of a writing `open`, which decide between publishing and discarding."""

from __future__ import annotations

import atexit
import contextlib
import io
import opcode
import sys
import warnings
import weakref
from types import FrameType
from typing import TYPE_CHECKING, Any, Self

from tfio_fs import errors
from tfio_fs.files.writer import RawWriter, Spool

if TYPE_CHECKING:
    _Base = io.BufferedIOBase
else:
    _Base = object  # a real base would come before the C classes, and hide their methods

_BUFFER = 256 * 1024
_EXITING_WITH = opcode.opmap["WITH_EXCEPT_START"]

# The raw file is held here so that, in a garbage cycle, it outlives its owner's finalizer.
_unclosed: dict[RawWriter, weakref.ref[_Publishing]] = {}


@atexit.register
def _drop_all() -> None:
    """While the pool's threads still run, so that uploads can be finished or aborted."""
    for ref in list(_unclosed.values()):
        if (file := ref()) is not None:
            try:
                file.__del__()
            except OSError as error:
                warnings.warn(str(error), errors.DiscardedWriteWarning, stacklevel=1)


def _leaving_with_block(handled_at_open: BaseException | None) -> bool:
    """Whether a new exception is leaving some `with` block, whose exit is the caller.

    Wrappers such as io.TextIOWrapper and fsspec.open call close() either way, and say nothing.
    """
    if sys.exception() in (None, handled_at_open):
        return False
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_code[frame.f_lasti] == _EXITING_WITH:
            return True
        frame = frame.f_back
    return False


class _Publishing(_Base):
    """Not thread-safe."""

    raw: Any
    #: GFile's way: flushing publishes in every mode, and so does being dropped.
    eager = False
    _entered = False
    _silent = False  # the user knows that it was discarded

    def __init__(self, raw: RawWriter) -> None:
        super().__init__(raw, _BUFFER)  # type: ignore[call-arg]
        self._handled_at_open = sys.exception()
        _unclosed[raw] = weakref.ref(self)

    def seekable(self) -> bool:
        return bool(self.raw.seeks_freely())

    def flush(self) -> None:
        """In mode a, makes the bytes visible."""
        if self._unwinding():
            return
        super().flush()
        if self.eager or "a" in self.raw.mode:
            self.raw.publish()

    def sync(self) -> None:
        """Publish what has been written, durably. The file stays open."""
        super().flush()
        self.raw.publish(durable=True)

    def discard(self) -> None:
        """Close without publishing anything further."""
        self._silent = True
        _unclosed.pop(self.raw, None)
        self.raw.close()

    def close(self) -> None:
        if self.raw.closed:
            failure, self.raw.failure = self.raw.failure, None
            if failure is not None and not self._silent and sys.exception() is not failure:
                reason = "nothing was published, because a write failed"
                raise self.raw.location.error(errors.AbortedError, "close", reason) from failure
            return
        try:
            if self._unwinding():
                self._warn("an exception left the `with` block that closed it")
            elif not self.raw.inherited:
                super().flush()
                self.raw.publish()
        finally:
            self.discard()

    def __enter__(self) -> Self:
        self._entered = True
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if kind is None:
            self.close()
        else:
            try:
                self.discard()
            except OSError as failure:  # the exception that is leaving matters more
                if error is not None:
                    error.add_note(f"Discarding the write also failed: {failure}")

    def __del__(self) -> None:
        if self.raw is None or self.raw.closed or self.raw.inherited:
            _unclosed.pop(self.raw, None)
        elif self.eager:
            self.close()
        else:
            self.discard()
            self._warn("it was never closed")

    def _dealloc_warn(self, source: object) -> None:
        """Called by a text wrapper that is being finalized, just before it closes this file."""
        if not self._entered:
            self.__del__()

    def _unwinding(self) -> bool:
        return _leaving_with_block(self._handled_at_open)

    def _warn(self, why: str) -> None:
        message = f"the write to {errors.redact(self.raw.name)!r} was discarded: {why}"
        warnings.warn(message, errors.DiscardedWriteWarning, stacklevel=3)


class WritableFile(_Publishing, io.BufferedWriter):
    pass


class UpdatableFile(_Publishing, io.BufferedRandom):
    pass


def buffered(raw: RawWriter) -> WritableFile | UpdatableFile:
    return UpdatableFile(raw) if isinstance(raw, Spool) else WritableFile(raw)


class WritableText(io.TextIOWrapper):
    """Not thread-safe."""

    buffer: Any

    def __init__(self, buffer: Any, *options: Any) -> None:
        # Only of a seekable file does it ask the position, which decides on a byte order mark.
        buffer.seekable = lambda: True
        try:
            super().__init__(buffer, *options)
        finally:
            del buffer.seekable

    @property
    def mode(self) -> str:
        return str(self.buffer.mode).replace("b", "")

    def sync(self) -> None:
        self.flush()
        self.buffer.sync()

    def discard(self) -> None:
        self.buffer.discard()

    def close(self) -> None:
        try:
            if not self.closed and not self.buffer.raw.inherited:
                self.flush()
        except BaseException:
            self.discard()
            raise
        self.buffer.close()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if kind is None:
            self.close()
        else:
            self.buffer.__exit__(kind, error, traceback)

    def __del__(self) -> None:
        with contextlib.suppress(ValueError):  # detached, or never initialised
            if self.buffer is not None:
                self.buffer.__del__()
