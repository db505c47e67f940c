"""Cutting a stream into the parts of a MultipartUpload, and sending them in parallel.

Formats such as WAV go back to mend their header, so the first part is sent last. A program that
seeks at all may seek anywhere, so from its first seek on, the rest waits in a temporary file.
"""

from __future__ import annotations

import io
import os
import sys
from collections import deque
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from tfio_fs import errors
from tfio_fs.access.location import Store
from tfio_fs.filesystem import FileStat, MultipartUpload, Progress, Upload, ignore
from tfio_fs.runtime import shutdown
from tfio_fs.runtime.descriptors import temporary_file
from tfio_fs.runtime.pool import Task, aside, join_all

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MIB = 1 << 20
_IN_FLIGHT = 128 * _MIB  # in the memory of all writers together, beyond two parts each
_LARGEST_IN_MEMORY = 32 * _MIB
_SPOOLED_IN_FLIGHT = 4
_ABORT_SECONDS, _ABORT_SECONDS_ON_CTRL_C = 3.0, 0.6
_LOOK_SECONDS = 0.01
_SENT = "that part of the file has been sent already; to go back there, use mode 'w+b'"

_charges: dict[Parts, int] = {}  # the bytes in flight, of each upload that has begun and not ended
os.register_at_fork(after_in_child=_charges.clear)


def _abort_unfinished() -> None:
    """Those of other threads, as after Ctrl-C in a tree copy: exit will not wait for them."""
    aborts = [parts.start_abort(_ABORT_SECONDS_ON_CTRL_C) for parts in list(_charges)]
    join_all(aborts, _ABORT_SECONDS)


class Parts(Upload):
    """Is its own `file`."""

    def __init__(self, upload: MultipartUpload, store: Store, keep_first: bool) -> None:
        self._upload, self._store, self._keep_first = upload, store, keep_first
        self._limit = upload.part_size(0)
        self._spare: list[IO[bytes]] = []  # fresh memory costs a page fault each 4 KiB
        self._first: IO[bytes] | None = None
        #: The part being filled: its index, where it starts in the file, and its bytes.
        self._index, self._start, self._part = 0, 0, self._new_part()
        self._position = 0
        self._spool: IO[bytes] | None = None  # after a seek, all from `_start` on
        self._sending: deque[tuple[Task[None], IO[bytes] | None, int]] = deque()
        self._aborting: Task[None] | None = None
        #: Told of each part's size once the store has it.
        self.on_sent: Progress = ignore

    @property
    def file(self) -> Any:  # type: ignore[override]
        return self

    def seekable(self) -> bool:
        return True

    def flush(self) -> None:
        if self._spool:
            self._spool.flush()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence == os.SEEK_END:
            offset += self._start + self._spooled().seek(0, os.SEEK_END)
        if self._first_size() <= offset < self._start:
            raise io.UnsupportedOperation(_SENT)
        self._spooled()
        self._position = offset
        return offset

    def truncate(self, size: int) -> None:
        has_sent = self._index > (1 if self._first else 0)
        if size < (self._start if has_sent else 0):
            raise io.UnsupportedOperation(_SENT)
        self._spooled().truncate(size - self._start)

    def _first_size(self) -> int:
        return self._first.seek(0, os.SEEK_END) if self._first else 0

    def _spooled(self) -> IO[bytes]:
        if self._spool is None:
            self._part.truncate()
            waiting = [self._part]
            if self._first and self._index == 1:  # nothing has left, so all can wait
                waiting, self._first = [self._first, self._part], None
                self._index, self._start, self._limit = 0, 0, self._upload.part_size(0)
            self._spool = temporary_file()
            for part in waiting:
                part.seek(0)
                self._spool.writelines(iter(partial(part.read, _MIB), b""))
            self._spool.flush()
            self._part = self._new_part()
        return self._spool

    def write(self, data: ReadableBuffer) -> None:
        view = memoryview(data)
        if self._spool is None:
            self._add(view)
        elif self._position >= self._start:
            self._spool.seek(self._position - self._start)
            self._spool.write(view)
        elif self._first and self._position + len(view) <= self._first_size():
            self._first.seek(self._position)
            self._first.write(view)
        else:
            raise io.UnsupportedOperation(_SENT)
        self._position += len(view)

    def _add(self, view: memoryview) -> None:
        while view:
            if self._part.tell() == self._limit:  # only now is it sure not to be the whole file
                self._next_part()
            view = view[self._part.write(view[: self._limit - self._part.tell()]) :]

    def _next_part(self) -> None:
        self._part.truncate()
        if not self._index:
            shutdown.at_end(_abort_unfinished)
            _charges[self] = 0
        if self._keep_first and not self._index:
            self._first = self._part
            start = partial(self._store.retry, self._upload.start)
            self._sending.append((self._store.pool.submit(start), None, 0))
        else:
            self._send(self._index, self._part)
        self._index, self._start = self._index + 1, self._start + self._limit
        self._limit = self._upload.part_size(self._index)
        while self._sending and (self._sending[0][0].done or self._is_crowded()):
            self._collect()
        self._part = self._new_part()

    def _is_crowded(self) -> bool:
        if self._limit > _LARGEST_IN_MEMORY:
            return len(self._sending) >= _SPOOLED_IN_FLIGHT
        return len(self._sending) > 1 and sum(_charges.values()) + self._limit > _IN_FLIGHT

    def _new_part(self) -> IO[bytes]:
        if self._limit > _LARGEST_IN_MEMORY:
            self._spare.clear()
            return temporary_file().detach()  # type: ignore[return-value]
        part = self._spare.pop() if self._spare else io.BytesIO()
        part.seek(0)
        return part

    def _send(self, index: int, part: IO[bytes]) -> None:
        size = part.seek(0, os.SEEK_END)
        charge = size if isinstance(part, io.BytesIO) else 0

        def put() -> None:
            self._store.retry(lambda: self._upload.put_part(index, _lend(part)))
            self.on_sent(size)

        self._sending.append((task := Task(put), part, charge))
        self._store.pool.post(task)
        _charges[self] += charge

    def _collect(self) -> None:
        """Wait for any one part, so that a slow one does not hold up the rest."""
        while not (sent := [each for each in self._sending if each[0].done]):
            self._sending[0][0].wait(_LOOK_SECONDS)
        task, part, charge = sent[0]
        task.result()
        self._sending.remove(sent[0])
        _charges[self] -= charge
        if part and charge:
            self._spare.append(part)
        elif part:
            part.close()

    def commit(self, durable: bool) -> FileStat:
        if self._spool:
            self._keep_first = False
            self._spool.seek(0)
            while chunk := self._spool.read(_MIB):
                self._add(memoryview(chunk))
        size = self._part.truncate()
        shutdown.at_end(_abort_unfinished)
        _charges.setdefault(self, 0)
        if self._first:
            self._send(0, self._first)
        if self._index and size:
            self._send(self._index, self._part)
        while self._sending:
            self._collect()
        stat = self._store.retry(
            lambda: self._upload.commit(None if self._index else _lend(self._part)),
            repeatable=False,
        )
        self.on_sent(0 if self._index else size)
        self._release()
        return stat

    def abort(self) -> None:
        """Waits only so long: with a server that is stuck, the abort goes on in the background."""
        interrupted = errors.is_interruption(sys.exception())
        seconds = _ABORT_SECONDS_ON_CTRL_C if interrupted else _ABORT_SECONDS
        seconds = min(seconds, self._store.pool.timeout / 2)
        (task := self.start_abort(seconds)).join(seconds)
        if task.done:
            task.result()

    def start_abort(self, seconds: float) -> Task[None]:
        """The parts in flight get half of `seconds` to end."""
        if self._aborting is None:
            tasks = [task for task, _, _ in list(self._sending)]
            for task in tasks:
                task.cancel()
            self._aborting = aside(partial(self._abort, tasks, seconds / 2))
        return self._aborting

    def _abort(self, tasks: list[Task[None]], seconds: float) -> None:
        try:
            join_all(tasks, seconds)
            late = [task for task in tasks if not task.done]
            self._store.retry(self._upload.abort)
            if late:  # a part in flight can outlive an abort
                join_all(late, self._store.pool.timeout)
                self._store.retry(self._upload.abort)
        finally:
            self._release()

    def _release(self) -> None:
        _charges.pop(self, None)
        self._spare.clear()
        for file in (self._spool, self._first, self._part, *(part for _, part, _ in self._sending)):
            if file:
                file.close()


def _lend(part: IO[bytes]) -> IO[bytes]:
    """Another file on the same bytes, at its start, which a plugin may close."""
    if isinstance(part, io.BytesIO):
        return io.BytesIO(part.getvalue())  # which shares the buffer
    part.seek(0)
    return open(part.fileno(), "rb", closefd=False)
