"""Opening a file for reading: the store's Reader, under the disk tier, under the block cache."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import TypeVar

from tfio_fs import errors
from tfio_fs.access.location import Location
from tfio_fs.filesystem import FileStat, Reader
from tfio_fs.reading.cached import CachedReader

T = TypeVar("T")

_CHANGED = "the file was overwritten or deleted while it was open"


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
            if self._fs.stat(self._path)[:4] != self.stat[:4]:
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
        self._reader, self._unclosed = reader, [reader]
        self._count, self._retry = location.store.blocks.count, location.store.retry
        self.stat, self.ready = reader.stat, reader.ready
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
        data = self._call(partial(self._reader.read, offset, n))
        self._check(offset, n, len(data))
        self._count(fetched=n)
        return data

    def read_into(self, offset: int, buffer: memoryview) -> None:
        if type(self._reader).read_into is Reader.read_into:
            return super().read_into(offset, buffer)
        self._call(partial(self._reader.read_into, offset, buffer))
        self._count(fetched=len(buffer))

    def pieces(self, offset: int, n: int, size: int) -> Iterator[bytes]:
        got, arriving = 0, None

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
            yield piece

    def grown(self) -> int:
        return self._reader.grown()

    def fileno(self) -> int:
        return self._reader.fileno()

    def close(self) -> None:
        self._closed = True
        if not self._reads:
            with errors.ignoring(IndexError):
                self._unclosed.pop().close()


def _open(location: Location, first: tuple[int, int], known: FileStat | None) -> Reader:
    if location.version_id is not None:
        keyword = location.version_keyword("open_reader")
        return location.store.fs.open_reader(location.path, first, known, **keyword)
    if "open_reader" in location.store.offers:
        with errors.ignoring(errors.UnimplementedError):
            return location.store.fs.open_reader(location.path, first, known)
    return _PathReader(location)


def open_source(
    location: Location, operation: str, first: tuple[int, int], from_start: bool = False
) -> Reader:
    """Open the newest version. `first` is the (offset, n) that will probably be read first."""
    store = location.store
    try:
        if store.cached:
            return _open_cached(location, first, from_start)
        if store.built_in and location.version_id is None:
            return store.fs.open_reader(location.path, first, None)
        reader = _Checked(_open(location, first, None), location)
        return CachedReader(reader, store, None, from_start) if store.remote else reader
    except errors.FAILURES as error:
        raise location.explain(error, operation)  # noqa: B904


def _key(location: Location, stat: FileStat) -> Hashable:
    """What the blocks of one version are cached under."""
    return location.store, location.path, stat.version, stat.size


def is_held(location: Location, offset: int) -> bool:
    """Whether the cache has this offset, in the version that was last opened."""
    store = location.store
    last = store.versions.lookup((store, location.path, location.version_id))
    key = last and _key(location, last)
    return key in store.blocks and store.blocks.holds(key, offset // store.blocks.block_size)


def _open_cached(location: Location, first: tuple[int, int], from_start: bool) -> Reader:
    store, name = location.store, (location.store, location.path, location.version_id)
    blocks, (offset, n) = store.blocks, first
    if blocks.enabled and n:  # out to whole blocks, so that what arrives can be kept
        size = blocks.block_size
        n += offset % size
        offset, n = offset - offset % size, n + -n % size
    last = store.versions.lookup(name)
    held = last and _key(location, last) in blocks
    # A request for a range that is not held should bring it, changed or not.
    known = last if held and (not offset or is_held(location, offset)) else None
    tier = None
    if store.disk is not None:
        from tfio_fs.reading.disk_tier import DiskTier

        tier = DiskTier.at(location)
        known = known or (tier.last_version() if tier else None)
    large = known and known.size > (blocks.block_size if from_start else n)
    if known and large and n and not offset and blocks.enabled:
        # If it has changed, its head is the part least likely to be wanted again.
        offset, n = (known.size - 1) // blocks.block_size * blocks.block_size, blocks.block_size
    reader: Reader = _Checked(_open(location, (offset, n), known), location)
    stat = reader.stat
    if last and last.version != stat.version and not stat.version_id:  # else it may be wanted
        blocks.remove_file(_key(location, last))
    if stat.version is None:
        key: object = object()
    else:
        key = _key(location, stat)
        store.versions.insert(name, stat)
        if tier:
            reader = tier.wrap(reader, is_new=not (known and stat.same_version(known)))
    return CachedReader(reader, store, key if blocks.enabled else None, from_start)
