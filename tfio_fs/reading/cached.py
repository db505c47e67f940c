"""The read engine for a slow store.

A read that fits in cached blocks is a slice. Otherwise it claims its blocks, hands the read-ahead
and all requests but its first to the pool, runs the first itself, and waits for the rest. A read
too large to be worth caching skips the blocks: its requests write straight into the result.

Only the caller's thread writes to the caller's buffer, which an interrupt may free at any time.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial

from tfio_fs.access.location import Store
from tfio_fs.caches.blocks import Block, Data, Fetch, Load
from tfio_fs.filesystem import Reader, filled
from tfio_fs.logic import ranges
from tfio_fs.logic.ranges import Range
from tfio_fs.logic.readahead import HEAD, MIB, REQUEST, ReadAhead
from tfio_fs.runtime import fork
from tfio_fs.runtime.locks import RLock

_MIN_WINDOW, _MAX_WINDOW = 8 * MIB, 96 * MIB
_FASTEST_READER = 1.6e9  # bytes a second
_USUAL_REQUEST = 0.04  # seconds
_MAX_CACHED_READ = 16 * MIB
_BEHIND = 8 * MIB  # what a scan of a large file keeps of what it has passed
_GAP = 512 * 1024  # fetched between two ranges, to save a request


class CachedReader(Reader):
    """Thread-safe. With no `key`, nothing is cached, and large reads are still split."""

    def __init__(self, source: Reader, store: Store, key: Hashable, from_start: bool) -> None:
        self.stat = stat = source.stat
        self._source, self._pool, self._cache, self._key = source, store.pool, store.blocks, key
        self._size, self._block = stat.size, max(1, store.blocks.block_size)
        budget = self._cache.max_bytes if key is not None else 0
        self._largest = min(_MAX_CACHED_READ, max(budget // 4, min(budget, self._block)))
        self._room = budget * 3 // 8  # for the read-ahead of all handles together
        self._behind = min(_BEHIND, budget // 8) if stat.size > budget // 2 else None
        self._span = max(1, REQUEST // self._block)
        self._habits, self._streams = store.habits, store.habits.streams
        self._policy = ReadAhead(stat.size, self._block, store.habits, from_start)
        self._lock, self._generation = RLock(), fork.generation
        self._token = object()
        self._quickest = math.inf  # the seconds that a full request has taken
        self._end = 0 if from_start else -1  # of the last read
        self._current = -1  # the block that the policy last heard of
        self._speculation: list[Fetch] = []
        self._prefetched: list[Fetch] = []
        self._closed, self._in_order = False, from_start

    @property
    def caches(self) -> bool:
        return self._key is not None

    def absorb_opening(self, wanted: bool) -> None:
        """Take in what the opening request brought. Unless `wanted`, it is the first to go."""
        offset, n = self._source.ready
        if n and self.caches:
            indexes, scan = self._indexes([(offset, offset + n)]), None if wanted else self._token
            blocks, own = self._claim(indexes, self._load_shared, scan, ahead=wanted)
            self._cache.count(misses=len(blocks) * wanted)
            for fetch in own:
                fetch.wait()  # if it fails, so will the read that needs it

    def expect_scan(self) -> None:
        """The whole file is about to be read in order, so read-ahead need not ramp up."""
        self._policy.expect_scan()

    def read(self, offset: int, n: int) -> bytes:
        at, end = offset % self._block, offset + n
        if at + n <= self._block and offset != self._end:
            # A jump to a hot block tells the policy nothing that it could use.
            data: bytes | None = self._cache.get_hot(self._key, offset // self._block)
            if data is not None:
                self._end = end
                return data[at : at + n]
        if n <= self._largest:
            return b"".join(self._slices(offset, offset + n))
        return filled(n, partial(self._read_direct, offset, private=True))

    def read_into(self, offset: int, buffer: memoryview) -> None:
        if len(buffer) > self._largest:
            return self._read_direct(offset, buffer, private=False)
        at = 0
        for piece in self._slices(offset, offset + len(buffer)):
            buffer[at : (at := at + len(piece))] = piece

    def read_ranges(self, wanted: Sequence[Range]) -> list[bytes]:
        results = [b""] * len(wanted)
        batch: list[int] = []
        large: list[int] = []
        charge = reached = 0
        for i in sorted(range(len(wanted)), key=wanted.__getitem__):
            start, end = wanted[i]
            if end - start > self._largest:
                large.append(i)
            elif end > start:
                batch.append(i)
                gap, reached = start - reached, max(reached, end)
                charge += end - start + 2 * self._block + (gap if 0 < gap <= 2 * _GAP else 0)
                if charge >= _MAX_WINDOW:  # a batch's blocks are all held at once
                    self._read_batch(wanted, batch, results)
                    batch, charge = [], 0
        self._read_batch(wanted, batch, results)
        parts = self._pool.map(
            lambda i: self.read(wanted[i][0], wanted[i][1] - wanted[i][0]), large
        )
        for i, data in zip(large, parts, strict=True):
            results[i] = data
        return results

    def prefetch(self, wanted: Iterable[Range]) -> None:
        """Start on as many of the ranges as half of the cache holds."""
        if self.caches:
            room = self._cache.max_bytes // 2 // self._block
            indexes = zip(range(room), self._indexes(wanted), strict=False)
            self._prefetched = [fetch for fetch in self._prefetched if not fetch.done]
            self._prefetched += self._speculate((index for _, index in indexes), self._load)

    def fileno(self) -> int:
        return self._source.fileno()

    def close(self) -> None:
        self._closed = True
        if self._size > HEAD:
            read_whole = self._in_order and self._end == self._size <= REQUEST
            self._habits.head = REQUEST if read_whole else HEAD
        with self._guard():
            self._policy.on_stop()
        self._streams.discard(id(self._token))
        for fetch in self._speculation:
            fetch.cancel()
        self._speculation = []
        if self.stat.version is None:
            self._cache.remove_file(self._key)
        if all(fetch.done for fetch in self._prefetched):
            self._source.close()

    def __del__(self) -> None:
        # Each unfinished Fetch refers to this reader, so now nothing is using the source.
        if hasattr(self, "_in_order"):
            self._streams.discard(id(self._token))
            self._source.close()

    def _load(self, offset: int, n: int) -> Iterator[bytes]:
        began = time.monotonic()
        yield from self._source.pieces(offset, n, self._block)
        if n >= REQUEST // 2 and offset != self._source.ready[0]:  # that one had a head start
            self._quickest = min(self._quickest, time.monotonic() - began)

    def _load_shared(self, offset: int, n: int) -> Iterator[Data]:
        return map(memoryview, self._load(offset, n))

    def _load_ahead(self, streaming: bool, offset: int, n: int) -> Iterator[Data]:
        for piece in (self._load_shared if streaming else self._load)(offset, n):
            yield piece
            n -= len(piece)
            if n and self._closed:
                return

    def _indexes(self, wanted: Iterable[Range], gap: int = 0) -> Iterator[int]:
        size, block = self._size, self._block
        spans = ((max(0, start) // block, -(-min(end, size) // block)) for start, end in wanted)
        for first, last in ranges.merge(spans, gap // block):
            yield from range(first, last)

    def _claim(
        self, indexes: Iterable[int], load: Load, scan: object = None, ahead: bool = False
    ) -> tuple[list[Block], list[Fetch]]:
        return self._cache.claim(
            self._key, indexes, load, size=self._size, span=self._span, scan=scan, ahead=ahead
        )

    def _speculate(self, indexes: Iterable[int], load: Load) -> list[Fetch]:
        _, fetches = self._claim(indexes, load, ahead=True)
        for fetch in fetches:
            self._pool.post(fetch, speculative=True)
        return fetches

    def _slices(self, start: int, end: int) -> list[Data]:
        block = self._block
        first, last = start // block, (end - 1) // block
        jumped, self._end = start != self._end, end
        self._in_order &= not jumped
        get_hot, key = self._cache.get_hot, self._key
        datas: list[Data]
        scan = self._token if self._policy.streaming or not jumped else None
        if first == last == self._current and (data := self._cache.get(key, first, scan)):
            datas = [data]  # the policy has heard of this block
        elif jumped and last - first < 2 and (data := get_hot(key, first)):
            datas = [data]
            if last != first:
                datas += [get_hot(key, last) or self._gather([last], None)[0]]
        elif end - start == self._size:
            datas = self._gather(range(first, last + 1), self._token)
        else:
            ahead, self._current = self._observe(start, end), last
            scan = self._token if self._policy.streaming or not jumped else None
            datas = self._gather(range(first, last + 1), scan, ahead, start)
        if end - last * block < len(datas[-1]):
            datas[-1] = memoryview(datas[-1])[: end - last * block]
        if start % block:
            datas[0] = memoryview(datas[0])[start % block :]
        return datas

    def _guard(self) -> RLock:
        if self._generation != fork.generation:
            self._lock, self._generation = RLock(), fork.generation
        return self._lock

    def _window(self) -> int:
        others = len(self._streams) - (id(self._token) in self._streams)
        return self._room // (1 + others)

    def _observe(self, start: int, end: int) -> list[Range]:
        # Enough to hide the quickest request seen. More would only cost memory.
        seconds = _USUAL_REQUEST if self._quickest == math.inf else self._quickest
        enough = seconds * _FASTEST_READER
        window = min(self._window(), _MAX_WINDOW, max(_MIN_WINDOW, int(enough)))
        with self._guard():
            ahead = self._policy.on_read(start, end, window)
            streaming = self._policy.streaming
        if streaming and end < self._size:
            self._streams.add(id(self._token))
        else:
            self._streams.discard(id(self._token))
        if streaming and self._behind is not None:
            block = self._block
            passed = range((start - self._behind) // block - 1, (end - self._behind) // block - 1)
            self._cache.drop_passed(self._key, passed)
        return ahead

    def _gather(
        self,
        indexes: Iterable[int],
        scan: object,
        ahead: Sequence[Range] = (),
        offset: int | None = None,
    ) -> list[Data]:
        """The bytes of blocks. `offset` is given for a read whose misses the policy learns from."""
        blocks, own = self._claim(indexes, self._load_shared if scan else self._load, scan)
        for fetch in own[1:]:
            self._pool.post(fetch)
        if own and offset is not None:
            with self._guard():
                ahead = [*ahead, *self._policy.on_miss(offset, self._window())]
        if ahead:
            if own:  # it should not wait while the speculation is being started
                self._pool.post(own[0])
            self._speculation = [fetch for fetch in self._speculation if not fetch.done]
            self._speculation += self._speculate(
                self._indexes(ahead), partial(self._load_ahead, self._policy.streaming)
            )
        datas: list[Data] = []
        for block in blocks:
            data = block.data or self._cache.wait(block)
            if data is None:
                for fetch in own:
                    if isinstance(fetch.error, Exception):
                        for other in own:
                            other.cancel()
                        raise fetch.error
                # Someone else's request failed or was called off: ask for the rest afresh.
                return datas + self._gather([b.index for b in blocks[len(datas) :]], scan)
            datas.append(data)
        return datas

    def _read_batch(self, wanted: Sequence[Range], batch: list[int], results: list[bytes]) -> None:
        block = self._block
        needed = list(self._indexes(wanted[i] for i in batch))
        absent = ((i * block, i * block + 1) for i in needed if not self._cache.holds(self._key, i))
        indexes = sorted({*needed, *self._indexes(absent, _GAP)})
        datas = dict(zip(indexes, self._gather(indexes, scan=object()), strict=True))
        for i in batch:
            start, end = wanted[i]
            results[i] = b"".join(
                memoryview(datas[low // block])[low % block : low % block + high - low]
                for low, high in ranges.split(start, end, block)
            )

    def _read_direct(self, offset: int, buffer: memoryview, private: bool) -> None:
        """Other threads may fill a `private` buffer, whose memory their views keep alive."""
        block, cache, end = self._block, self._cache, offset + len(buffer)
        missing = [(offset, end)]
        if self._key in cache:
            missing = []
            for low, high in ranges.split(offset, end, block):
                if data := cache.get(self._key, low // block, self._token):
                    buffer[low - offset : high - offset] = data[low % block :][: high - low]
                else:
                    missing.append((low, high))
        step = REQUEST * min(4, max(1, len(buffer) // (40 * REQUEST)))  # about 40 connections
        opening = sum(self._source.ready)
        requests = [
            request
            for start, stop in ranges.merge(missing)
            for part in ((start, min(stop, opening)), (max(start, opening), stop))
            for request in ranges.split(*part, step)
        ]
        if self.caches:
            cache.count(misses=sum(-(-(high - low) // block) for low, high in missing))

        def fetch(request: Range) -> bytes | None:
            start, stop = request
            if private or len(requests) == 1:
                self._source.read_into(start, buffer[start - offset : stop - offset])
                return None
            return self._source.read(start, stop - start)

        arrivals = self._pool.map(fetch, requests, None if private else _MAX_WINDOW // step)
        with contextlib.closing(arrivals):
            for (start, stop), arrived in zip(requests, arrivals, strict=True):
                if arrived:
                    buffer[start - offset : stop - offset] = arrived
