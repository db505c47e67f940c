"""Reading whole files."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import StreamOnlyError
from tfio_fs.logic.readahead import MIB, REQUEST
from tfio_fs.reading.sources import open_source
from tfio_fs.runtime.pool import Task

WHOLE = (0, REQUEST)
_READ_MANY_BYTES = 128 * MIB


def read_bytes(location: Location, admit: Callable[[int], bool] | None = None) -> bytes:
    """The file's bytes. If `admit` refuses its size, _TooLarge is raised instead."""
    try:
        reader = open_source(location, "read", WHOLE)
    except StreamOnlyError as pipe:
        with pipe.stream, errors.reporting("read", location.uri):
            return pipe.stream.read()
    try:
        size = reader.stat.size
        if admit and not admit(size):
            raise _TooLarge(size)
        return reader.read(0, size) if size else b""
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


def read_many(locations: Iterable[Location]) -> Iterator[bytes]:
    """Reads ahead of the consumer, as far as a budget in bytes allows.

    Sizes are not known in advance. So a file that would pass the budget is closed unread, and
    tried again when there is room; and the number of files ahead follows the sizes seen.
    """
    source = iter(locations)
    queue: deque[tuple[Location, Task[bytes] | None]] = deque()
    lock, held, typical, width = threading.Lock(), 0, 0.0, 0
    failure: Exception | None = None

    def admit(size: int) -> bool:
        nonlocal held, typical
        with lock:
            typical = max(size, typical * 0.9)
            if held + size > _READ_MANY_BYTES:
                return False
            held += size
            return True

    def ahead() -> int:
        return max(1, min(width, int(_READ_MANY_BYTES // max(1, typical))))

    def start(location: Location) -> Task[bytes] | None:
        if not location.store.remote:
            return None
        return location.store.pool.submit(partial(read_bytes, location, admit))

    def refused(task: Task[bytes] | None) -> bool:
        return task is not None and isinstance(task.error, _TooLarge)

    try:
        while True:
            while len(queue) < ahead() and not failure:
                try:
                    location = next(source)
                except StopIteration:
                    break
                except Exception as error:  # raised in its turn, after the files before it
                    failure = error
                    break
                queue.append((location, start(location)))
                width = 2 * location.store.pool.size if location.store.remote else 1
            if not queue:
                break
            location, task = queue.popleft()
            if ahead() < width:
                for i in range(min(ahead() - 1, len(queue))):
                    if refused(queue[i][1]) and held + typical <= _READ_MANY_BYTES:
                        queue[i] = (queue[i][0], start(queue[i][0]))
            if task is not None:
                task.wait()
            if task is None or refused(task):
                yield read_bytes(location)
            else:
                with lock:
                    held -= len(task.result())
                yield task.result()
    finally:
        for _, task in queue:
            if task is not None:
                task.cancel()
    if failure:
        raise failure
