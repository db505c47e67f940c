"""The byte-charged LRU of blocks that every handle of an Env shares.

A block enters when it is *claimed*, before its bytes arrive. So it is fetched once however many
threads want it, and read-ahead in flight counts against the budget. Adjacent claims share a Fetch,
which is run by whoever gets there first: a pool thread, or a reader that needs it. Readers hold
blocks directly, so evicting one, even in flight, never disturbs a read.

There are two LRU lists. A block that has been read only by one scan moves to `passed`, which is
evicted first; any other use moves it to `main`. That keeps a long scan off the hot blocks. Blocks
that are not hot get only a part of the budget, so data that is read once never fills the cache.
Once that part has overflowed, files that a scan has left behind keep only half of it. A passed
block that is claimed again soon after its eviction was not such data, and turns hot.

No call comes between the assignments that link or unlink a block, so no interrupt can part them.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from tfio_fs.runtime import fork
from tfio_fs.runtime.pool import Task

Data: TypeAlias = bytes | memoryview
#: Given (offset, n), yields those bytes in pieces that are whole blocks, but for the file's last.
#: Blocks are copied out of `bytes`. Those of a memoryview share its memory until they turn hot,
#: which suits a stream, whose neighbouring blocks come and go together.
Load: TypeAlias = Callable[[int, int], Iterable[Data]]

_HOT, _RETURNED = object(), object()
_COLD_BYTES = 72 << 20  # a shard of 64 MiB, with some to spare
_MIN_BLOCK_LIMIT, _LEAST_CHARGE = 65536, 4096


class CacheStats(NamedTuple):
    """Hits, misses and evictions count blocks in memory."""

    hits: int
    misses: int
    evictions: int
    bytes_held: int
    #: From the stores, so not those found in the disk tier.
    bytes_fetched: int


class Block:
    __slots__ = ("charge", "data", "fetch", "file", "index", "key", "queue", "user")

    def __init__(
        self, key: Hashable, file: dict[int, Block], index: int, charge: int, fetch: Fetch | None
    ) -> None:
        self.key = key
        self.file = file
        self.index = index
        self.charge = charge
        self.fetch = fetch  # None once it has arrived
        self.data: Data | None = None
        self.queue: OrderedDict[Block, None] | None = None  # None once it has left the cache
        #: None or _RETURNED while unread. A scan's token if read by it alone. Else _HOT.
        self.user: object = None


class Fetch(Task[None]):
    """One request for adjacent blocks. Thread-safe."""

    __slots__ = ("_store", "blocks")

    def __init__(self, store: BlockStore, load: Load) -> None:
        super().__init__(partial(self._fill, load))
        self._store = store
        self.blocks: list[Block] = []

    def _fill(self, load: Load) -> None:
        blocks, size, done = self.blocks[:], self._store.block_size, 0
        try:
            n = sum([block.charge or size for block in blocks])
            for piece in load(blocks[0].index * size, n):
                datas = [piece[at : at + size] for at in range(0, len(piece), size)]
                self._store.settle(zip(blocks[done:], datas, strict=False))
                done += len(datas)
                self.wake()
        finally:
            self._store.drop_unfilled(blocks[done:])
            self.blocks = []

    def cancel(self) -> None:
        super().cancel()
        if self.done:
            self._store.drop_unfilled(self.blocks)


class BlockStore:
    """Thread-safe. A key names one version of one file."""

    def __init__(self, block_size: int, max_bytes: int) -> None:
        self.block_size, self.max_bytes = block_size, max_bytes
        full = max_bytes // max(1, block_size)
        self._max_blocks = max(_MIN_BLOCK_LIMIT, 2 * full)  # tiny files cost more than their bytes
        self._in_use = full // 32  # the newest passed blocks may still be under a scan's cursor
        #: What the blocks that are not hot may take.
        self.max_cold_bytes = max(min(max_bytes, _COLD_BYTES), max_bytes // 4)
        self._cold = self._evicted_bytes = 0
        self._evicted: OrderedDict[int, int] = OrderedDict()  # passed blocks' hashes, and charges
        self._lock = fork.lock()
        self._files: dict[Hashable, dict[int, Block]] = {}
        self._main: OrderedDict[Block, None] = OrderedDict()
        self._passed: OrderedDict[Block, None] = OrderedDict()
        self._held = self._hits = self._misses = self._evictions = self._fetched = 0
        fork.repair(self)

    def after_fork(self) -> None:
        self.drop_unfilled([*self._main, *self._passed])

    @property
    def enabled(self) -> bool:
        return self.block_size > 0 and self.max_bytes > 0

    def stats(self) -> CacheStats:
        with self._lock:
            return CacheStats(self._hits, self._misses, self._evictions, self._held, self._fetched)

    def count(self, fetched: int = 0, misses: int = 0) -> None:
        with self._lock:
            self._fetched += fetched
            self._misses += misses

    def indexes(self, key: Hashable) -> list[int]:
        """The blocks of a file that are held or on their way."""
        with self._lock:
            return list(self._files.get(key, ()))

    def holds(self, key: Hashable, index: int) -> bool:
        return index in self._files.get(key, ())

    def __contains__(self, key: Hashable) -> bool:
        return key in self._files

    def get(self, key: Hashable, index: int, scan: object = None) -> Data | None:
        """A block's bytes if they have arrived. `scan` is a token for the scan that reads it."""
        with self._lock:
            file = self._files.get(key)
            block = file.get(index) if file else None
            if block is None or block.data is None:
                return None
            self._hits += 1
            self._use(block, scan)
            return block.data

    def peek(self, key: Hashable, index: int) -> Data | None:
        """`get`, without counting as a use."""
        block = self._files.get(key, {}).get(index)
        return block.data if block else None

    def count_arrived(self, key: Hashable, index: int, most: int) -> int:
        """How many blocks in a row have their bytes, from `index` on."""
        file, count = self._files.get(key, {}), 0
        while count < most and (block := file.get(index + count)) and block.data:
            count += 1
        return count

    def get_hot(self, key: Hashable, index: int) -> Any:
        """`get`, for a block that is already hot, and so holds `bytes`. Kept short for speed."""
        with self._lock:
            try:
                block = self._files[key][index]
            except KeyError:
                return None
            if block.user is not _HOT or type(block.data) is not bytes:
                return None
            self._hits += 1
            self._main.move_to_end(block)
            return block.data

    def claim(
        self,
        key: Hashable,
        indexes: Iterable[int],
        load: Load,
        *,
        size: int | None = None,
        span: int = 1,
        scan: object = None,
        ahead: bool = False,
    ) -> tuple[list[Block], list[Fetch]]:
        """The blocks at rising `indexes`, and new Fetches for those that were missing.

        No Fetch crosses a multiple of `span` blocks. With the file's `size`, room is made at once.
        `ahead` says that nobody is reading them yet.
        """
        blocks: list[Block] = []
        fetches: list[Fetch] = []
        following, counted = -1, 0 if ahead else 1
        with self._lock:
            file = self._files.setdefault(key, {})
            for index in indexes:
                block = file.get(index)
                if block is None:
                    if index != following or not index % span:
                        fetches.append(Fetch(self, load))
                    following = index + 1
                    charge = min(self.block_size, size - index * self.block_size) if size else 0
                    block = Block(key, file, index, charge, fetches[-1])
                    fetches[-1].blocks.append(block)
                    self._link(block)
                    self._misses += counted
                else:
                    self._hits += counted
                if not ahead:
                    self._use(block, scan)
                elif block.queue is self._passed:  # wanted again: not the first to go any more
                    self._move(block, self._main)
                blocks.append(block)
            if not file:
                self._files.pop(key, None)
            self._trim()
        return blocks, fetches

    def put_file(self, key: Hashable, data: bytes, scan: object) -> None:
        """A file of one block that `scan` has just read, with no claim."""
        with self._lock:
            self._misses += 1
            if key not in self._files:
                block = Block(key, self._files.setdefault(key, {}), 0, len(data), None)
                block.data = data
                self._link(block)
                self._use(block, scan)
                self._trim()

    def wait(self, block: Block) -> Data | None:
        """A claimed block's bytes, or None if its Fetch failed or was cancelled."""
        if (fetch := block.fetch) is not None:
            fetch.wait(until=lambda: block.data)
            if block.data is None:
                self.drop_unfilled([block])
                if getattr(fetch.error, "exhausted", False):  # asking again would double the wait
                    fetch.result()
        return block.data

    def drop_unfilled(self, blocks: Iterable[Block]) -> None:
        with self._lock:
            for block in blocks:
                if block.data is None:
                    self._unlink(block)

    def drop_passed(self, key: Hashable, indexes: Iterable[int]) -> None:
        with self._lock:
            file = self._files.get(key, {})
            for index in indexes:
                block = file.get(index)
                if block is not None and block.queue is self._passed:
                    self._evict(block)

    def give_up(self, key: Hashable, indexes: Iterable[int]) -> None:
        """Those of these blocks that are still unread may well stay so, and are to go first."""
        with self._lock:
            file = self._files.get(key, {})
            for index in indexes:
                block = file.get(index)
                if block is not None and block.user in (None, _RETURNED):
                    self._move(block, self._passed)

    def remove_file(self, key: Hashable) -> None:
        """Drop a file's blocks. Those in flight reach their readers, and stay out."""
        with self._lock:
            for block in list(self._files.get(key, {}).values()):
                self._unlink(block)

    def flush(self) -> None:
        with self._lock:
            for key in list(self._files):
                self.remove_file(key)
            self._evicted, self._evicted_bytes = OrderedDict(), 0

    def settle(self, arrivals: Iterable[tuple[Block, Data]]) -> None:
        with self._lock:
            for block, data in arrivals:
                charge = len(data)
                if block.data is None:
                    block.data, block.fetch = data, None
                    growth = 0 if block.queue is None else charge - block.charge
                    self._held += growth
                    self._cold += 0 if block.user is _HOT else growth
                    block.charge = charge
            self._trim()

    def _use(self, block: Block, scan: object) -> None:
        if scan is not None and (block.user is None or block.user is scan):
            block.user = scan
            self._move(block, self._passed)
        else:
            if type(block.data) is memoryview:
                block.data = bytes(block.data)
            if block.user is not _HOT and block.queue is not None:
                self._cold -= block.charge
            block.user = _HOT
            self._move(block, self._main)

    def _move(self, block: Block, queue: OrderedDict[Block, None]) -> None:
        if block.queue is queue:
            queue.move_to_end(block)
        elif block.queue is not None:
            del block.queue[block]
            block.queue = queue
            queue[block] = None

    def _link(self, block: Block) -> None:
        if self._evicted and hash((block.key, block.index)) in self._evicted:
            block.user = _RETURNED
        block.queue = self._main
        self._main[block] = None
        self._held += block.charge
        self._cold += block.charge
        block.file[block.index] = block

    def _unlink(self, block: Block) -> None:
        if block.queue is not None:
            del block.queue[block]
            block.queue = None
            self._held -= block.charge
            self._cold -= 0 if block.user is _HOT else block.charge
            del block.file[block.index]
            if not block.file and self._files.get(block.key) is block.file:
                del self._files[block.key]

    def _evict(self, block: Block) -> None:
        was_read = block.queue is self._passed and block.user is not None
        self._unlink(block)
        self._evictions += 1
        if was_read and (name := hash((block.key, block.index))) not in self._evicted:
            self._evicted[name] = charge = max(block.charge, _LEAST_CHARGE)
            self._evicted_bytes += charge
            # One that comes back later than this would not have stayed in the cache anyway.
            while self._evicted and self._evicted_bytes > self.max_bytes * 5 // 8:
                self._evicted_bytes -= self._evicted.popitem(last=False)[1]

    def _trim(self) -> None:
        main, passed = self._main, self._passed
        while self._cold > self.max_cold_bytes // 2 and len(passed) > self._in_use:
            oldest = next(iter(passed))
            is_left_behind = self._evicted and oldest.file is not next(reversed(passed)).file
            if self._cold <= self.max_cold_bytes and not is_left_behind:
                break
            self._evict(oldest)
        while self._held > self.max_bytes or len(main) + len(passed) > self._max_blocks:
            self._evict(next(iter(passed if len(passed) > self._in_use or not main else main)))
