"""The core's Uploads: parts sent in parallel, and the fallback for a plugin that has none."""

from __future__ import annotations

import atexit
import contextlib
import io
import os
import shutil
import tempfile
import time
from collections import deque
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from tfio_fs import errors
from tfio_fs.files.location import Location
from tfio_fs.files.whole import read_bytes
from tfio_fs.filesystem import FileStat, MultipartUpload, Progress, Upload, WriteMode
from tfio_fs.logic.readahead import MIB
from tfio_fs.runtime.pool import Pool, Task

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_IN_FLIGHT = 100 * MIB  # in the memory of all writers together, beyond two parts each
_LARGEST_IN_MEMORY = 32 * MIB
_SPOOLED_IN_FLIGHT = 4
_DRAIN_SECONDS = 1.0

_charges: dict[Parts, int] = {}  # the bytes in flight, of each upload that has sent a part
os.register_at_fork(after_in_child=_charges.clear)


@atexit.register
def _abort_unfinished() -> None:
    """Those of pool threads, as after Ctrl-C in a tree copy: exit will not wait for them."""
    for parts in list(_charges):
        with contextlib.suppress(OSError):
            parts.call_off()


def start_upload(
    location: Location, mode: WriteMode, base: FileStat | None, size: int | None
) -> Upload:
    store = location.store
    if "open_upload" in store.offers:
        with contextlib.suppress(errors.UnimplementedError):
            upload = store.fs.open_upload(location.path, mode, base, size)
            return Parts(upload, store.pool) if isinstance(upload, MultipartUpload) else upload
    return _InMemory(location, mode)


class _InMemory(Upload):
    def __init__(self, location: Location, mode: WriteMode) -> None:
        self._location, self._mode = location, mode
        self.file = self._buffer = io.BytesIO()

    def commit(self, durable: bool) -> None:
        location, data = self._location, self._buffer.getvalue()
        self._buffer.close()
        if self._mode != "a":
            location.store.fs.write(location.path, data, self._mode == "x")
        elif "append" in location.store.offers:
            location.store.fs.append(location.path, data)
        else:  # a writer that carries on after sync()
            location.store.fs.write(location.path, read_bytes(location) + data, False)


class Parts(Upload):
    """Is its own `file`. A seek before the first part has left moves everything to a spool."""

    def __init__(self, upload: MultipartUpload, pool: Pool) -> None:
        self._upload, self._pool = upload, pool
        self.file: Any = self
        self._index = self._filled = self._sent = 0
        self._limit = upload.part_size(0)
        self._spare: list[IO[bytes]] = []  # fresh memory costs a page fault each 4 KiB
        self._part = self._new_part()
        self._sending: deque[tuple[Task[None], IO[bytes], int]] = deque()
        self._aborted = False
        #: Told of each part's size once the store has it.
        self.on_sent: Progress = int

    def seekable(self) -> bool:
        return False

    def flush(self) -> None:
        """Parts are not buffered."""

    def seek(self, offset: int, whence: int = 0) -> int:
        if self._index:
            if offset == self._sent + self._filled:
                return offset
            raise io.UnsupportedOperation("parts have been sent already; to seek, use mode 'w+b'")
        self.file = tempfile.TemporaryFile()
        self._part.seek(0)
        shutil.copyfileobj(self._part, self.file)
        self._part.seek(0)
        self._filled = 0
        return int(self.file.seek(offset, whence))

    def write(self, data: ReadableBuffer) -> None:
        view = memoryview(data)
        while view:
            if self._filled == self._limit:  # only now is it sure not to be the whole file
                self._send()
                self._limit = self._upload.part_size(self._index)
                self._make_room()
                self._part = self._new_part()
            n = self._part.write(view[: self._limit - self._filled])
            self._filled += n
            view = view[n:]

    def commit(self, durable: bool) -> FileStat:
        if self.file is not self:
            with self.file as spool:
                spool.seek(0)
                shutil.copyfileobj(spool, self, MIB)
        if not self._index:
            self._part.truncate(self._filled)
            stat = self._upload.commit(self._part)
            self.on_sent(self._filled)
        else:
            self._send()
            while self._sending:
                self._collect()
            stat = self._upload.commit(None)
        self._release()
        return stat

    def abort(self) -> None:
        self._aborted = True
        for task, _, _ in self._sending:
            task.cancel()
        # A part in flight can outlive an abort. One that is stuck aborts again when it ends.
        deadline = time.monotonic() + _DRAIN_SECONDS
        for task, _, _ in self._sending:
            task.wait(max(0, deadline - time.monotonic()))
        self._release()
        self._upload.abort()

    def call_off(self) -> None:
        """Abort from another thread than the writer's."""
        self._upload.abort()

    def _release(self) -> None:
        _charges.pop(self, None)
        if self.file not in (self, None):
            self.file.close()
        if not self._sending:
            self._part.close()
        self._spare.clear()
        self.file = None

    def _new_part(self) -> IO[bytes]:
        if self._limit > _LARGEST_IN_MEMORY:
            self._spare.clear()
            return tempfile.TemporaryFile(buffering=0)
        part = self._spare.pop() if self._spare else io.BytesIO()
        part.seek(0)
        return part

    def _put(self, index: int, part: IO[bytes]) -> None:
        try:
            self._upload.put_part(index, part)
            self.on_sent(part.seek(0, os.SEEK_END))
        finally:
            if self._aborted and self.file is None:
                self._upload.abort()

    def _send(self) -> None:
        part, charge = self._part, self._filled if isinstance(self._part, io.BytesIO) else 0
        part.truncate(self._filled)
        self._sending.append(
            (self._pool.submit(partial(self._put, self._index, part)), part, charge)
        )
        _charges[self] = _charges.get(self, 0) + charge
        self._index, self._sent, self._filled = self._index + 1, self._sent + self._filled, 0

    def _make_room(self) -> None:
        def crowded() -> bool:
            if self._limit > _LARGEST_IN_MEMORY:
                return len(self._sending) >= _SPOOLED_IN_FLIGHT
            return len(self._sending) > 1 and sum(_charges.values()) + self._limit > _IN_FLIGHT

        while self._sending and (self._sending[0][0].done or crowded()):
            self._collect()

    def _collect(self) -> None:
        task, part, charge = self._sending[0]
        task.result()
        self._sending.popleft()
        _charges[self] -= charge
        if charge:
            self._spare.append(part)
        else:
            part.close()
