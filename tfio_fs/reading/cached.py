"""The read engine for a slow store.

A read that fits in cached blocks is a slice. Otherwise it claims its blocks, hands the read-ahead
and all requests but its first to the pool, runs the first itself, and waits for the rest. A read
too large to be worth caching skips the blocks: its requests write straight into the result.

Only the caller's thread writes to the caller's buffer, which an interrupt may free at any time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from tfio_fs.access.location import Store
from tfio_fs.caches.blocks import Block, Data, Fetch, Load
from tfio_fs.filesystem import Reader, filled
from tfio_fs.logic import ranges
from tfio_fs.logic.prefetch.columns import Layout
from tfio_fs.logic.prefetch.link import UNIT
from tfio_fs.logic.ranges import Range
from tfio_fs.logic.sizes import KIB, MIB
from tfio_fs.reading import parquet
from tfio_fs.reading.guesses import Guesses

_MOST_AT_ONCE = 96 * MIB
_MAX_CACHED_READ = 16 * MIB
_BEHIND = 8 * MIB  # what a scan of a large file keeps of what it has passed
_MOST_TAKEN = 2 * MIB
_QUICK = 256 * KIB  # less than is worth handing to another thread


class CachedReader(Reader):
    """Thread-safe. With no `key`, nothing is cached, and large reads are still split."""

    #: The size of the read with which a buffered file follows a larger one.
    refill = 0
    _made_guesses: Guesses | None = None

    def __init__(self, source: Reader, store: Store, key: Hashable, from_start: bool) -> None:
        self.stat = stat = source.stat
        self._store, self._pool, self._cache, self._key = store, store.pool, store.blocks, key
        self._size, self._block = stat.size, max(1, store.blocks.block_size)
        budget = self._cache.max_bytes if key is not None else 0
        self._largest = min(_MAX_CACHED_READ, max(budget // 4, min(budget, self._block)))
        self._from_start = from_start
        self._scan: object = object()  # names the run being read; None after a lone read
        self._end = 0 if from_start else -1  # of the last read
        self._reach = 0  # how far it has been read from its start, with no gap
        self._current = -1  # the block that the policies last heard of
        self._taken: tuple[int, list[Data]] = (0, [])  # blocks from this index on
        self._refills = self._closed = False
        self._speculation: list[Fetch] = []
        self._prefetched: list[Fetch] = []
        self._source = source

    @property
    def caches(self) -> bool:
        return self._key is not None

    @property
    def _guesses(self) -> Guesses:
        if self._made_guesses is None:
            self._made_guesses = Guesses(self._size, self._store)
        return self._made_guesses

    @property
    def _request_size(self) -> int:
        return UNIT if self._store.disk else self._store.link.request_size  # as its entries are

    @property
    def _end_of_opening(self) -> int:
        offset, n = self._source.ready
        return offset + n

    def absorb_opening(self, wanted: bool) -> None:
        """Take in what the opening request brings. Unless `wanted`, it is the first to go."""
        offset, n = self._source.ready
        if n and self.caches:
            indexes = self._indexes([(offset + -offset % self._block, offset + n)])
            blocks, own = self._claim(indexes, self._load_shared, ahead=True, split=False)
            if wanted:
                self._cache.count(misses=len(blocks))
            else:
                self._cache.give_up(self._key, [block.index for block in blocks])
            self._start(own, here=n <= _QUICK, speculative=False)

    def expect_scan(self) -> None:
        """The whole file will probably be read in order, so read-ahead need not ramp up."""
        if self._size > self._end_of_opening:
            self._guesses.expect_scan()

    def read_all(self) -> bytes:
        """A small file that is at hand needs no claim, which would save no one a request."""
        size, source, data = self._size, self._source, None
        if size <= min(self._block, self._largest) and self._key not in self._cache:
            if self._end_of_opening >= size:
                data = source.read(0, size)
            elif read_stored := getattr(source, "read_stored", None):  # the disk tier
                data = read_stored()
        if data is None:
            return self.read(0, size)
        self._reach = size
        self._cache.put_file(self._key, data, self._scan)
        return data

    def read(self, offset: int, n: int) -> bytes:
        at = offset % self._block
        if at + n <= self._block and offset != self._end:
            # A jump to a hot block tells the policy nothing that it could use.
            data: bytes | None = self._cache.get_hot(self._key, offset // self._block)
            if data is not None:
                self._end = -1  # and what follows it is no part of the last run
                return data[at : at + n]
        if n <= self._largest:
            return b"".join(self._slices(offset, offset + n))
        return filled(n, partial(self._read_direct, offset, private=True))

    def read_into(self, offset: int, buffer: memoryview) -> None:
        low, taken = self._taken
        index, at = divmod(offset - low * self._block, self._block)
        end = at + len(buffer)
        if offset == self._end and 0 <= index < len(taken) and end <= len(taken[index]):
            buffer[:] = memoryview(taken[index])[at:end]  # most reads of a stream in small steps
            self._end = offset + len(buffer)
            return None
        if len(buffer) > self._largest:
            return self._read_direct(offset, buffer, private=False)
        at = 0
        for piece in self._slices(offset, offset + len(buffer)):
            buffer[at : (at := at + len(piece))] = piece

    def read_ranges(self, wanted: Sequence[Range]) -> list[bytes]:
        results, most_gap = [b""] * len(wanted), self._store.link.gap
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
                charge += end - start + 2 * self._block + (gap if 0 < gap <= 2 * most_gap else 0)
                if charge >= _MOST_AT_ONCE:  # a batch's blocks are all held at once
                    self._read_batch(wanted, batch, results)
                    batch, charge = [], 0
        self._read_batch(wanted, batch, results)
        parts = self._pool.map(
            lambda i: self.read(wanted[i][0], wanted[i][1] - wanted[i][0]), large
        )
        for i, data in zip(large, parts, strict=True):
            results[i] = data
        return results

    def prefetch(self, wanted: Iterable[Range], here: bool = False) -> None:
        """Start on as many of the ranges as half of the cache holds; `here`, run one request."""
        if self.caches:
            room = self._cache.max_bytes // 2 // self._block
            indexes = islice(self._indexes(wanted), room)
            load = self._load_shared if here else self._load
            self._start(self._claim(indexes, load, ahead=True)[1], here, speculative=True)

    def prefetch_columns(self) -> None:
        """Of a Parquet file: its footer, and the columns that were read of the last ones."""
        tables = self._store.habits.tables
        self.prefetch([(self._size - tables.footer_size, self._size)], here=True)
        if layout := self._read_layout():
            groups = range(layout.groups if tables.reads_every_group else 0)
            most = self._store.habits.room // 4
            self.prefetch(layout.ranges(groups, layout.numbers(tables.columns), most), here=True)

    def _start(self, fetches: list[Fetch], here: bool, speculative: bool) -> None:
        """Fetches that outlast `close`. If one fails, the read that needs it asks again."""
        self._prefetched = [fetch for fetch in self._prefetched if not fetch.done] + fetches
        for fetch in fetches[1:] if here else fetches:
            self._pool.post(fetch, speculative)
        if here and fetches:
            fetches[0].wait()

    def fileno(self) -> int:
        return self._source.fileno()

    def close(self) -> None:
        if self._closed:
            return
        self._closed, self._taken = True, (0, [])
        if self._from_start and (self._reach or self._made_guesses):
            self._store.habits.openings.closed(self._size, self._reach >= self._size * 3 // 4)
        for fetch in self._speculation:
            fetch.cancel()
        if guesses := self._made_guesses:
            guesses.close()
            if self._reach < self._size:
                self._cache.give_up(self._key, self._indexes(guesses.ahead))
        if self.stat.version is None:
            self._cache.remove_file(self._key)
        if all(fetch.done for fetch in self._prefetched):
            self._source.close()

    def __del__(self) -> None:
        # Each unfinished Fetch refers to this reader, so now nothing is using the source.
        if hasattr(self, "_source"):
            if self._made_guesses and not self._closed:
                self._made_guesses.close()
            self._source.close()

    def _load(self, offset: int, n: int) -> Iterator[bytes]:
        return self._source.pieces(offset, n, self._block)

    def _load_shared(self, offset: int, n: int) -> Iterator[Data]:
        return map(memoryview, self._load(offset, n))

    def _load_ahead(self, read_once: bool, offset: int, n: int) -> Iterator[Data]:
        for piece in (self._load_shared if read_once else self._load)(offset, n):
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
        self,
        indexes: Iterable[int],
        load: Load,
        scan: object = None,
        ahead: bool = False,
        split: bool = True,
    ) -> tuple[list[Block], list[Fetch]]:
        span = max(1, self._request_size // self._block) if split else self._size
        return self._cache.claim(
            self._key, indexes, load, size=self._size, span=span, scan=scan, ahead=ahead
        )

    def _slices(self, start: int, end: int) -> list[Data]:
        block, get_hot, key = self._block, self._cache.get_hot, self._key
        first, last = start // block, (end - 1) // block
        jumped, self._end = start != self._end, end
        is_refill = self._refills and not jumped and end - start <= self.refill
        self._refills = end - start > self.refill
        if start - block <= self._reach < end:
            self._reach = end
        datas: list[Data]
        low, taken = self._taken
        if not jumped and low <= first and last < low + len(taken):
            datas = taken[first - low : last + 1 - low]
        elif first == last == self._current and (data := self._cache.get(key, first, self._scan)):
            datas = [data]  # the policies have heard of this block
        elif jumped and last - first < 2 and (data := get_hot(key, first)):
            datas, self._end = [data], -1
            if last != first:
                datas += [get_hot(key, last) or self._gather([last], None)[0]]
        elif end - start == self._size or is_refill:
            datas = self._gather(range(first, last + 1), self._scan)
        else:
            datas = self._observed(start, end, jumped)
        if end - last * block < len(datas[-1]):
            datas[-1] = memoryview(datas[-1])[: end - last * block]
        if start % block:
            datas[0] = memoryview(datas[0])[start % block :]
        return datas

    def _observed(self, start: int, end: int, jumped: bool) -> list[Data]:
        """The blocks of a read that the policies hear of."""
        block, cache, key, guesses = self._block, self._cache, self._key, self._guesses
        first, last = start // block, (end - 1) // block
        if jumped and start and self._has_seen_footer(end):
            guesses.look_for_columns(self._read_layout)
        missed = not (cache.holds(key, first) and cache.holds(key, last))
        asked = last
        if not jumped:  # a stream takes what has arrived, which spares its next reads all this
            last += cache.count_arrived(key, last + 1, min(guesses.stride, _MOST_TAKEN) // block)
        if last > asked:
            reached, end = self._reach == end, min(self._size, (last + 1) * block)
            self._reach = end if reached else self._reach
        from_disk = getattr(self._source, "is_hitting", False)  # so there is no latency to hide
        wanted, run, read_once = guesses.on_read(start, end, not jumped, missed, from_disk)
        self._scan = None if jumped and run.start == start and not read_once else run
        self._current = last
        if read_once and self._size > min(cache.max_cold_bytes, cache.max_bytes // 2):
            behind = min(_BEHIND, cache.max_bytes // 8) + block
            cache.drop_passed(key, range((start - behind) // block, (end - behind) // block))
        stop = (min(self._size, end + self.refill if missed else end) - 1) // block + 1
        datas = self._gather(range(first, stop), self._scan, wanted, read_once)
        guesses.served()
        self._taken = (first, datas) if last > asked else (0, [])
        return datas[: asked + 1 - first]

    def _has_seen_footer(self, end: int) -> bool:
        """Whether the file ends as Parquet does, and a read that ends here is of its data."""
        tail = self._cache.peek(self._key, (self._size - 1) // self._block)
        return bool(tail and tail[-4:] == parquet.MAGIC and end < self._size - 8)

    def _read_layout(self) -> Layout | None:
        def read(offset: int, n: int) -> bytes:
            datas = self._gather(self._indexes([(offset, offset + n)]), None)
            return b"".join(datas)[offset % self._block :][:n]

        return parquet.read_layout(read, self._size, self._store.habits.tables)

    def _gather(
        self,
        indexes: Iterable[int],
        scan: object,
        ahead: Sequence[Range] = (),
        read_once: bool = False,
    ) -> list[Data]:
        """The bytes of blocks. The ranges `ahead` are started meanwhile."""
        blocks, own = self._claim(indexes, self._load_shared if scan else self._load, scan)
        # This thread runs the first itself, unless it has read-ahead to start.
        for fetch in own if ahead else own[1:]:
            self._pool.post(fetch)
        if ahead:
            _, guessed = self._claim(
                self._indexes(ahead), partial(self._load_ahead, read_once), ahead=True
            )
            self._speculation = [fetch for fetch in self._speculation if not fetch.done] + guessed
            for fetch in guessed:
                self._pool.post(fetch, speculative=True)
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
        indexes = sorted({*needed, *self._indexes(absent, self._store.link.gap)})
        datas = dict(zip(indexes, self._gather(indexes, object()), strict=True))
        for i in batch:
            start, end = wanted[i]
            results[i] = b"".join(
                memoryview(datas[low // block])[low % block : low % block + high - low]
                for low, high in ranges.split(start, end, block)
            )

    def _read_direct(self, offset: int, buffer: memoryview, private: bool) -> None:
        """Other threads may fill a `private` buffer, whose memory their views keep alive."""
        block, cache, end = self._block, self._cache, offset + len(buffer)
        self._end, missing = end, [(offset, end)]
        if offset - block <= self._reach < end:
            self._reach = end
        if self._key in cache:
            missing = []
            for low, high in ranges.split(offset, end, block):
                if data := cache.get(self._key, low // block, self._scan):
                    buffer[low - offset : high - offset] = data[low % block :][: high - low]
                else:
                    missing.append((low, high))
        link, most = self._store.link, len(buffer) if private else min(len(buffer), _MOST_AT_ONCE)
        step = UNIT if self._store.disk else link.split(most)
        opening = self._end_of_opening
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

        arrivals = self._pool.map(fetch, requests, None if private else _MOST_AT_ONCE // step)
        with contextlib.closing(arrivals):
            for (start, stop), arrived in zip(requests, arrivals, strict=True):
                if arrived:
                    buffer[start - offset : stop - offset] = arrived
