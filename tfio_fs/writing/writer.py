"""The raw file under a writing `open`. It alone publishes or discards, as endings.py says."""

from __future__ import annotations

import gc
import io
import operator
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import FileStat
from tfio_fs.logic.ranges import position_after_seek
from tfio_fs.runtime import fork, log, shutdown
from tfio_fs.runtime.locks import RLock
from tfio_fs.writing.drafts import Draft
from tfio_fs.writing.endings import ACTIONS, REASONS, Action, Event, State
from tfio_fs.writing.wrappers import (
    drain_wrappers,
    flush_is_part_of_failing_close,
    wrapper_is_failing,
)

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

T = TypeVar("T")

#: Each writer with unpublished bytes, and its outermost file object. Held here, a writer outlives
#: that object's finalizer in a garbage cycle, and a forked child never finalizes its parent's.
_unfinished: dict[Writer, weakref.ref[Any]] = {}
#: Writers that the garbage collector found in a cycle. They are ended once it has finished.
_collected: list[tuple[Writer, Callable[[], object]]] = []


def _end_collected(phase: str, details: object, collected: Any = _collected) -> None:
    """A gc callback. The list is a default, since this may run after the module is cleared."""
    while collected:
        writer, drain = collected.pop()
        writer.end_unattended(Event.DROPPED, drain)


def _end_unfinished() -> None:
    for writer, outermost in list(_unfinished.items()):
        writer.end_unattended(Event.LEFT_OPEN, partial(_drain_all, outermost()))


def _drain_all(file: Any) -> None:
    if file is not None:
        drain_wrappers(file)
        if not file.closed:
            file.drain()


class Writer(io.RawIOBase):
    """Thread-safe. It belongs to the process that opened it."""

    closed = False  # plain, since C looks it up for every write
    #: It starts closed, so that an interrupt within `open` publishes nothing.
    _state = State.CLOSED
    #: The file object whose end counts as the writer's.
    outermost_id = 0
    published: FileStat | None = None

    def __init__(self, location: Location, draft: Draft, mode: str, flush_publishes: bool) -> None:
        self._location, self._draft, self.name, self.mode = location, draft, location.uri, mode
        self._flush_publishes = flush_publishes
        self._lock, self._generation = RLock(), fork.generation
        self._busy_thread = 0  # the one that is using the draft; it may log to this very file
        self._failure: BaseException | None = None
        self._handled_at_open = sys.exception()
        #: Gains an item when a file object's `with` block starts.
        self.entries: list[object] = []
        self.wrapper_is_dropped = False

    def begin(self, outermost: Any, state: State) -> None:
        shutdown.at_end(_end_unfinished)
        self.hand_to(outermost)
        self._state = state

    def hand_to(self, outermost: Any) -> None:
        self.outermost_id = id(outermost)
        # The collector clears a reference that has a callback before it runs finalizers, which
        # tells `dropped` of a cycle. Any will do that is written in C, and so cannot lose a Ctrl-C.
        _unfinished[self] = weakref.ref(outermost, id)

    @property
    def state(self) -> State:
        if self._generation != fork.generation:
            return State.CLOSED
        return State.ENTERED if self._state is State.OPEN and self.entries else self._state

    # Events. `drain` brings here what the file objects above have buffered.

    def happen(self, event: Event, drain: Callable[[], object] | None = None) -> None:
        action = ACTIONS[event][self.state]
        if action is Action.NOTHING:
            return
        try:
            if drain and action not in (Action.DISCARD, Action.WARN) and not self.closed:
                drain()
                if self._state is State.CLOSED:  # draining has closed a wrapper, and so this
                    return
            if action in (Action.PUBLISH, Action.FINISH):
                self._publish(durable=event is Event.SYNC)
        except BaseException as error:
            if action is not Action.PUBLISH:
                self._fail(error)
                self._failure = None  # the user is being told
            raise
        if action in (Action.HOLD, Action.STAGE):
            self._state, self.closed = State.HELD if action is Action.HOLD else State.STAGED, True
        elif action is not Action.PUBLISH:
            self._release()
        if action is Action.WARN:
            self._warn(REASONS[event])

    def flushed(self, drain: Callable[[], object]) -> None:
        if self._busy_thread == threading.get_ident():  # what it logs waits for the next flush
            return
        drain()
        if not self._flush_publishes or self.wrapper_is_dropped:
            return
        if "a" not in self.mode and flush_is_part_of_failing_close(self._handled_at_open):
            return
        try:
            log.flushing.add(self)
            self.happen(Event.FLUSH)
        finally:
            log.flushing.discard(self)

    def close_called(self, drain: Callable[[], object], in_failing_wrapper: bool = False) -> None:
        self.check_not_failed()
        if self.state is State.CLOSED:
            self.closed = True
        elif self.wrapper_is_dropped:
            self.wrapper_is_dropped = False
            self.happen(self._unless_failing(Event.WRAPPER_DROPPED), drain)
        elif "a" not in self.mode and (
            in_failing_wrapper or wrapper_is_failing(self._handled_at_open)
        ):
            self.happen(Event.WRAPPER_FAILED, drain)
        else:
            self.happen(Event.CLOSE, drain)

    def discard(self) -> None:
        self._failure = None  # the user needs no telling
        self.happen(Event.DISCARD)
        self.closed = True

    def dropped(self, drain: Callable[[], object]) -> None:
        if self.state is State.CLOSED:
            return
        if _unfinished[self]() is not None or sys.is_finalizing():
            return self.end_unattended(Event.DROPPED, drain)

        # The collector has found it in a cycle, where a wrapper may be finalized after it.
        _collected.append((self, drain))
        if _end_collected not in gc.callbacks:
            gc.callbacks.append(_end_collected)

    def end_unattended(self, event: Event, drain: Callable[[], object]) -> None:
        try:
            self.happen(self._unless_failing(event), drain)
        except OSError as error:  # there is no caller to raise it to
            errors.raise_interruption(error)
            self._warn(str(error))

    def _unless_failing(self, event: Event) -> Event:
        if shutdown.is_crashing():
            return Event.CRASHED
        # A failing wrapper may drop the file instead of closing it, as gzip.open does.
        would_replace = self.state is State.OPEN and "a" not in self.mode
        if would_replace and wrapper_is_failing(self._handled_at_open):
            return Event.WRAPPER_FAILED
        return event

    def check_not_failed(self) -> None:
        """A failed write that the program went past must not look like a success."""
        failure, self._failure = self._failure, None
        if failure is not None and sys.exception() is not failure:
            reason = "nothing more was published, because a write failed"
            raise self._location.error(errors.AbortedError, "close", reason) from failure

    def _publish(self, durable: bool) -> None:
        def publish() -> None:
            self._draft = self._draft.publish(durable)
            self.published = self._draft.stored()

        self._use(publish, interruptible=self._draft.recovers)

    def _release(self) -> None:
        self._state, self.closed = State.CLOSED, True
        try:
            with self._lock, errors.reporting("abort", self.name):
                self._draft.close()
        finally:
            _unfinished.pop(self, None)

    def _fail(self, error: BaseException) -> None:
        """The content is in doubt, so it can never be published."""
        self._failure = error
        with errors.ignoring(OSError):
            self._release()

    def _warn(self, why: str) -> None:
        message = f"the write to {errors.redact(self.name)!r} was discarded: {why}"
        warnings.warn(message, errors.DiscardedWriteWarning, stacklevel=4)

    # The raw file

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")

    def check_usable(self) -> None:
        self._check_open()
        if self._generation != fork.generation:
            reason = "the file was opened for writing by the parent process"
            raise self._location.error(errors.FailedPreconditionError, "write", reason)

    def _use(self, step: Callable[[], T], interruptible: bool = False) -> T:
        """Take a step with the draft. An error fails the writer, but for a harmless interrupt."""
        if self._generation != fork.generation:
            self.check_usable()
        with self._lock:
            if self._busy_thread:
                raise RuntimeError(f"reentrant call inside {self!r}")
            if self._state is State.CLOSED and self.closed:
                raise self._location.error(errors.InvalidArgumentError, "write", "it is closed")
            try:
                self._busy_thread = threading.get_ident()
                with errors.reporting("write", self.name):
                    return step()
            except BaseException as error:
                if not (interruptible and errors.is_interruption(error)):
                    self._fail(error)
                raise
            finally:
                self._busy_thread = 0

    def _try(self, step: Callable[[], Draft]) -> None:
        """A step that the draft may refuse, which leaves it as it was."""

        def attempt() -> io.UnsupportedOperation | None:
            try:
                self._draft = step()
            except io.UnsupportedOperation as refusal:
                return refusal
            return None

        if refusal := self._use(attempt):
            raise refusal

    def readable(self) -> bool:
        return self.writable() and "+" in self.mode

    def writable(self) -> bool:
        self._check_open()
        return True

    def seekable(self) -> bool:
        return self.writable() and self._draft.seekable()

    def tell(self) -> int:
        self._check_open()
        return self._draft.tell()

    def seek(self, offset: int, whence: int = 0) -> int:
        position = position_after_seek(offset, whence, self.tell, self._draft.size)
        if position < 0:
            raise self._location.error(errors.InvalidArgumentError, "seek", "negative position")
        # A flush seeks by nothing. Any other seek that stays put is passed on, since that is how
        # zipfile and the like ask whether they can come back later.
        if offset or whence != os.SEEK_CUR:
            self._try(lambda: self._draft.seek(position))
        return position

    def truncate(self, size: int | None = None) -> int:
        end = self.tell() if size is None else operator.index(size)
        if end < 0:
            raise self._location.error(errors.InvalidArgumentError, "truncate", "negative size")
        self._try(lambda: self._draft.truncate(end))
        return end

    def readinto(self, buffer: WriteableBuffer) -> int:
        if not self.readable():
            raise io.UnsupportedOperation("the file is not open for reading")
        return self._use(lambda: self._draft.readinto(buffer), interruptible=True)

    def write(self, data: ReadableBuffer) -> int:
        self._check_open()
        view = memoryview(data)
        view = view.cast("B") if view.nbytes else memoryview(b"")
        try:
            self._use(partial(self._write, view))
            return view.nbytes
        except BaseException as error:  # also just after the step: the caller would write it again
            if self.state is not State.CLOSED and self._busy_thread != threading.get_ident():
                self._fail(error)
            raise

    def _write(self, view: memoryview) -> None:
        self._draft = self._draft.write(view)

    def fileno(self) -> int:
        self._check_open()
        if self._location.os_path is None:
            raise io.UnsupportedOperation("only a local file has a descriptor")
        with self._lock, errors.reporting("write", self.name):
            self._draft, fd = self._draft.descriptor()
        return fd

    def flush(self) -> None:
        self._check_open()

    def close(self) -> None:
        """Does nothing: the file objects above call `close_called`."""

    def __del__(self) -> None:
        """Does nothing: the outermost file object's finalizer calls `dropped`."""
