"""Reading whole files."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import Reader, StreamOnlyError
from tfio_fs.logic.prefetch.link import UNIT
from tfio_fs.logic.sizes import KIB, MIB
from tfio_fs.reading import next_files
from tfio_fs.reading.cached import CachedReader
from tfio_fs.reading.handles import open_at_start
from tfio_fs.reading.sources import open_source, open_trusted
from tfio_fs.runtime.locks import RLock
from tfio_fs.runtime.pool import Task

WHOLE = (0, UNIT)

_READ_MANY_BYTES = 128 * MIB
_OVERHEAD = 4 * KIB  # of a file that waits in memory
_TOP_UP_SECONDS = 0.02


def read_bytes(location: Location) -> bytes:
    store = location.store
    if store.immutable:
        with errors.ignoring(errors.AbortedError):  # a broken promise: read what is there now
            if known := next_files.open_known(location, whole=True, from_start=True):
                return _read_all(known, location)
    try:
        if store.keeps_blocks and (expected := store.habits.openings.expected) > UNIT:
            return _read_all(open_at_start(location, "read", expected), location)
        reader = open_source(location, "read", WHOLE, from_start=True)
    except StreamOnlyError as pipe:
        with pipe.stream, errors.reporting("read", location.uri):
            return pipe.stream.read()
    return _read_all(reader, location)


def _read_all(
    reader: Reader, location: Location, admit: Callable[[int], bool] | None = None
) -> bytes:
    try:
        size = reader.stat.size
        if admit and not admit(size):
            raise _TooLarge(size)
        if not size:
            return b""
        return reader.read_all() if type(reader) is CachedReader else reader.read(0, size)
    except errors.FAILURES as error:
        raise errors.convert(error, "read", location.uri)  # noqa: B904
    finally:
        reader.close()


def memory_region(location: Location) -> memoryview:
    store = location.store
    if "map_file" in store.offers and location.stat_file("map").size:
        with errors.reporting("map", location.uri), errors.ignoring(errors.UnimplementedError):
            return memoryview(store.fs.map_file(location.path))
    data = read_bytes(location)
    if not data:
        raise location.error(errors.InvalidArgumentError, "map", "the file is empty")
    return memoryview(data)


class _TooLarge(Exception):
    pass


class _Budget:
    """The bytes that `read_many` holds. Thread-safe.

    Sizes are not known in advance. So a file that would pass the budget is closed unread, and tried
    again when there is room; and the number of files under way follows the sizes seen.
    """

    def __init__(self) -> None:
        self._lock, self._held, self._typical = RLock(), 0, 0.0
        #: Has an item for each file that is under way.
        self.busy: list[None] = []
        self.has_refused = False
        self._has_failed = False  # the results end at that file, so later ones are of no use

    def read(self, location: Location) -> bytes:
        try:
            if known := open_trusted(location):
                with errors.ignoring(errors.AbortedError):
                    return _read_all(known, location, self._admit)
                self.release(known.stat.size)
            return _read_all(open_source(location, "read", WHOLE), location, self._admit)
        except OSError:
            self._has_failed = True
            raise
        finally:
            self.busy.pop()

    def _admit(self, size: int) -> bool:
        with self._lock:
            self._typical = max(size, self._typical * 0.9)
            fits = self._held + size + _OVERHEAD <= _READ_MANY_BYTES
            if fits:
                self._held += size + _OVERHEAD
            else:
                self.has_refused = True
            return fits

    def release(self, size: int) -> None:
        with self._lock:
            self._held -= size + _OVERHEAD

    def has_room(self, size: float = 0) -> bool:
        """For one more file, beside those under way."""
        coming = len(self.busy) * self._typical + (size or self._typical)
        return not self._has_failed and self._held + coming + _OVERHEAD <= _READ_MANY_BYTES


class _Queue:
    """The files that `read_many` has started, in order. Not thread-safe."""

    def __init__(self, locations: Iterable[Location]) -> None:
        self._source, self.budget = iter(locations), _Budget()
        self.files: deque[tuple[Location, Task[bytes] | None]] = deque()
        #: Of the source, to be raised in its turn.
        self.failure: Exception | None = None
        self._width = 1

    def top_up(self, is_waiting: bool) -> None:
        """While the consumer waits for one slow file, only the budget limits how far this goes."""
        files, budget = self.files, self.budget
        for i in range(min(len(files), self._width) if budget.has_refused else 0):
            location, task = files[i]
            if task and isinstance(task.error, _TooLarge) and budget.has_room(task.error.args[0]):
                files[i] = self._start(location)
        while not files or (
            len(budget.busy if is_waiting else files) < self._width and budget.has_room()
        ):
            try:
                files.append(self._start(next(self._source)))
            except Exception as error:
                errors.raise_interruption(error)
                self.failure = self.failure or (None if isinstance(error, StopIteration) else error)
                self._source = iter(())
                return

    def _start(self, location: Location) -> tuple[Location, Task[bytes] | None]:
        store = location.store
        self._width = 2 * store.pool.size if store.remote else 1
        if not store.remote:
            return location, None
        self.budget.busy.append(None)
        return location, store.pool.submit(partial(self.budget.read, location))


def read_many(locations: Iterable[Location]) -> Iterator[bytes]:
    """Reads ahead of the consumer, as far as a budget in bytes allows."""
    queue = _Queue(locations)
    try:
        queue.top_up(is_waiting=False)
        while queue.files:
            location, task = queue.files[0]
            if task and not task.done:
                task.join(_TOP_UP_SECONDS)
                task.wait(0)  # which runs it here, if no thread has begun to
                queue.top_up(is_waiting=not task.done)
                continue
            queue.files.popleft()
            if task is None or isinstance(task.error, _TooLarge):
                yield read_bytes(location)
            else:
                queue.budget.release(len(task.result()))
                yield task.result()
            queue.top_up(is_waiting=False)
    finally:
        for _, task in queue.files:
            if task is not None:
                task.cancel()
    if queue.failure:
        raise queue.failure
