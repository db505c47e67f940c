"""Opening a file for reading: the store's Reader, under the disk tier, under the block cache."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import TypeVar

from tfio_fs import errors
from tfio_fs.access.location import Location, Store
from tfio_fs.access.versions import disk_name
from tfio_fs.filesystem import FileStat, Reader, essentials
from tfio_fs.logic.sizes import MIB
from tfio_fs.reading.cached import CachedReader

T = TypeVar("T")

_CHANGED = "the file was overwritten or deleted while it was open"


def _clocks(n: int) -> tuple[float, float]:
    """The time; and for a read of `n` bytes that shows the bandwidth, the CPU time."""
    return time.monotonic(), time.process_time() if n >= MIB else 0.0


class _PathReader(Reader):
    """For a filesystem with no Reader of its own. A stat after each read pins the version."""

    def __init__(self, location: Location) -> None:
        self._fs, self._path = location.store.fs, location.path
        self.stat = self._fs.stat(self._path)
        if self.stat.is_directory:
            raise errors.IsDirectoryError("is a directory")

    def read(self, offset: int, n: int) -> bytes:
        try:
            data = self._fs.read(self._path, offset, n)
            if essentials(self._fs.stat(self._path)) != essentials(self.stat):
                raise errors.AbortedError(_CHANGED)
        except (*errors.ABSENT, IsADirectoryError, EOFError) as error:
            errors.raise_interruption(error)
            raise errors.AbortedError(_CHANGED) from error
        return data


class _Checked(Reader):
    """Retries a store's reads, counts them, and never lets a wrong length pass for the end.

    It closes the store's Reader once, as soon as it is closed itself and no read is under way.
    """

    def __init__(self, reader: Reader, location: Location) -> None:
        self._reader = reader
        self._unclosed = [reader]  # a list, so that exactly one thread pops and closes it
        self._count, self._retry = location.store.blocks.count, location.store.retry
        self.stat, self.ready, self._link = reader.stat, reader.ready, location.store.link
        self._reads: set[object] = set()
        self._closed = False

    def _call(self, attempt: Callable[[], T]) -> T:
        try:
            self._reads.add(attempt)
            if self._closed:
                raise errors.CancelledError("the file was closed")
            return self._retry(attempt)
        finally:
            self._reads.discard(attempt)
            if self._closed:
                self.close()

    def _check(self, offset: int, n: int, got: int) -> None:
        if got != n:
            raise errors.DataLossError(f"asked for {n} bytes at {offset}, the store gave {got}")

    def read(self, offset: int, n: int) -> bytes:
        began = _clocks(n)
        data = self._call(partial(self._reader.read, offset, n))
        self._check(offset, n, len(data))
        self._timed(offset, n, began)
        self._count(fetched=n)
        return data

    def read_into(self, offset: int, buffer: memoryview) -> None:
        if type(self._reader).read_into is Reader.read_into:
            return super().read_into(offset, buffer)
        began = _clocks(len(buffer))
        self._call(partial(self._reader.read_into, offset, buffer))
        self._timed(offset, len(buffer), began)
        self._count(fetched=len(buffer))

    def pieces(self, offset: int, n: int, size: int) -> Iterator[bytes]:
        got, arriving, began = 0, None, _clocks(n)

        def next_piece() -> bytes:
            nonlocal arriving
            source, arriving = arriving or self._reader.pieces(offset + got, n - got, size), None
            piece = next(source := iter(source), b"")
            arriving = source  # not after a fault, so that the next attempt asks for the rest
            return piece

        while got < n:
            piece = self._call(next_piece)
            got += len(piece)
            if not piece or got > n or (got < n and got % size):
                self._check(offset, n, got)
            self._count(fetched=len(piece))
            if got == n:
                self._timed(offset, n, began)
            yield piece

    def _timed(self, offset: int, n: int, began: tuple[float, float]) -> None:
        if not 0 <= offset - self.ready[0] < self.ready[1]:  # that request had a head start
            now = _clocks(n)
            self._link.carried(n, now[0] - began[0], now[1] - began[1])

    def grown(self) -> int:
        return self._reader.grown()

    def fileno(self) -> int:
        return self._reader.fileno()

    def close(self) -> None:
        self._closed = True
        if not self._reads:
            with errors.ignoring(IndexError):
                self._unclosed.pop().close()


class _Lazy(Reader):
    """A version that is taken on trust. The store is opened only for bytes that no cache has."""

    def __init__(self, location: Location, stat: FileStat) -> None:
        self._location, self.stat = location.anchored(), stat
        self._shared: list[Reader] = []
        self._closed = False

    @contextlib.contextmanager
    def _opened(self, offset: int, n: int) -> Iterator[Reader]:
        """The first reads each open their own Reader, so that none waits for another."""
        if self._shared:
            yield self._shared[0]
            return
        location, versions = self._location, self._location.store.versions
        when, reader = versions.clock, None
        try:
            with errors.ignoring(*errors.ABSENT, IsADirectoryError):
                reader = _open(location, (offset, n), None)
            if reader is None or not reader.stat.same_version(self.stat):
                versions.changed(location)
                raise errors.AbortedError("the file has changed, though it is set as immutable")
            if not versions.trusted(location, full=True):
                versions.learn(location, reader.stat, when)
                versions.keep_on_disk(location, reader.stat)
            yield reader
            if not (self._shared or self._closed):
                self._shared.append(reader)
                reader = None
        finally:
            if reader:
                reader.close()

    def read(self, offset: int, n: int) -> bytes:
        with self._opened(offset, n) as reader:
            return reader.read(offset, n)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        with self._opened(offset, len(buffer)) as reader:
            reader.read_into(offset, buffer)

    def pieces(self, offset: int, n: int, size: int) -> Iterator[bytes]:
        with self._opened(offset, n) as reader:
            yield from reader.pieces(offset, n, size)

    def close(self) -> None:
        self._closed = True
        while self._shared:
            self._shared.pop().close()


def _open(location: Location, first: tuple[int, int], known: FileStat | None) -> Reader:
    store, began = location.store, time.monotonic()
    reader = None
    if location.version_id is not None:
        keyword = location.version_keyword("open_reader")
        reader = store.fs.open_reader(location.path, first, known, **keyword)
    elif "open_reader" in store.offers:
        with errors.ignoring(errors.UnimplementedError):
            reader = store.fs.open_reader(location.path, first, known)
    checked = _Checked(reader or _PathReader(location), location)
    store.link.answered(time.monotonic() - began)
    return checked


def open_source(
    location: Location,
    operation: str,
    first: tuple[int, int],
    *,
    from_start: bool = False,
    described: bool = False,
) -> Reader:
    """Ask for the newest version. `first` is the (offset, n) that will probably be read first.

    With `described`, its type and metadata are the newest too, which costs a cached file a body.
    """
    store = location.store
    try:
        if store.cached:
            return open_cached(location, first, from_start, described)
        if store.built_in and location.version_id is None:
            return store.fs.open_reader(location.path, first, None)
        reader = _open(location, first, None)
        return CachedReader(reader, store, None, from_start) if store.remote else reader
    except errors.FAILURES as error:
        raise location.explain(error, operation)  # noqa: B904


def open_trusted(location: Location, from_start: bool = False) -> CachedReader | None:
    """With no request, if the file is immutable and its version is known."""
    stat = location.store.versions.trusted(location)
    return stat and _over_caches(_Lazy(location, stat), location, from_start)


def blocks_key(location: Location, stat: FileStat) -> Hashable:
    """What the blocks of one version are cached under."""
    return location.store, location.path, stat.version, stat.size


def is_held(location: Location, offset: int) -> bool:
    """Whether the cache has this offset, in the version last seen. It may count from the end."""
    blocks, last = location.store.blocks, location.store.versions.last(location)
    if not last or (key := blocks_key(location, last)) not in blocks:
        return False
    return blocks.holds(key, (last.size - 1 if offset < 0 else offset) // blocks.block_size)


def open_cached(
    location: Location, first: tuple[int, int], from_start: bool = False, described: bool = False
) -> CachedReader:
    """`open_source` for a cached store, whose errors are left as they are."""
    store, versions = location.store, location.store.versions
    last, known, when = versions.last(location), None, versions.clock
    on_disk = versions.last_on_disk(location)
    if not described:
        # A request for a range that is not held should bring it, changed or not.
        held = last and blocks_key(location, last) in store.blocks
        known = last if held and (not first[0] or is_held(location, first[0])) else on_disk
    reader = _open(location, _whole_blocks(store, first, known, from_start), known)
    stat = reader.stat
    if last and last.version != stat.version and not stat.version_id:  # else it may be wanted
        store.blocks.remove_file(blocks_key(location, last))
    versions.learn(location, stat, when, is_full=stat is not known)  # else only the bytes are sure
    if store.disk and stat.version and not (on_disk and stat.same_version(on_disk)):
        versions.keep_on_disk(location, stat)
    return _over_caches(reader, location, from_start)


def _whole_blocks(
    store: Store, first: tuple[int, int], known: FileStat | None, from_start: bool
) -> tuple[int, int]:
    """What to open with, so that what arrives can be kept."""
    (offset, n), block = first, store.blocks.block_size
    if not (store.blocks.enabled and n):
        return first
    if offset < 0:
        return offset - block, n + block
    if known and not offset and known.size > (block if from_start else n):
        # If it has changed, its head is the part least likely to be wanted again.
        return (known.size - 1) // block * block, block
    n += offset % block
    return offset - offset % block, n + -n % block


def _over_caches(reader: Reader, location: Location, from_start: bool) -> CachedReader:
    store, stat = location.store, reader.stat
    key = object() if stat.version is None else blocks_key(location, stat)
    if store.disk and stat.version is not None and (name := disk_name(location)):
        from tfio_fs.reading.disk_tier import DiskReader

        reader = DiskReader(reader, store.disk, name)
    return CachedReader(reader, store, key if store.blocks.enabled else None, from_start)
