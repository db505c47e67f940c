"""The byte-charged LRU of blocks that every handle of an Env shares.

A block enters when it is *claimed*, before its bytes arrive. So it is fetched once however many
threads want it, and read-ahead in flight counts against the budget. Adjacent claims share a Fetch,
which is run by whoever gets there first: a pool thread, or a reader that needs it. Readers hold
blocks directly, so evicting one, even in flight, never disturbs a read.

There are two LRU lists. A block that has been read only by one scan moves to `passed`, which is
evicted first; any other use moves it to `main`. That keeps a long scan off the hot blocks.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

from tfio_fs.runtime import fork
from tfio_fs.runtime.pool import NAP

Data: TypeAlias = bytes | memoryview
#: Given (offset, n), yields those bytes in pieces that are whole blocks, but for the file's last.
#: Blocks are copied out of `bytes`. Those of a memoryview share its memory until they turn hot,
#: which suits a stream, whose neighbouring blocks come and go together.
Load: TypeAlias = Callable[[int, int], Iterable[Data]]

_HOT = object()
_MIN_BLOCK_LIMIT = 65536


class CacheStats(NamedTuple):
    """Hits, misses and evictions count blocks in memory."""

    hits: int
    misses: int
    evictions: int
    bytes_held: int
    #: From the stores, so not those found in the disk tier.
    bytes_fetched: int


class Block:
    __slots__ = ("charge", "data", "fetch", "index", "key", "queue", "user")

    def __init__(self, key: Hashable, index: int, charge: int, fetch: Fetch) -> None:
        self.key = key
        self.index = index
        self.charge = charge
        self.fetch: Fetch | None = fetch  # None once it has arrived or failed
        self.data: Data | None = None
        self.queue: OrderedDict[Block, None] | None = None  # None once it has left the cache
        self.user: object = None  # None: unread. A scan's token: read by it alone. Else _HOT.


class Fetch:
    """One request for adjacent blocks. Thread-safe."""

    __slots__ = ("_blocks", "_claim", "_load", "_store", "error")

    def __init__(self, store: BlockStore, load: Load) -> None:
        self._store = store
        self._load: Load | None = load  # let go of once done, since it keeps a file open
        self._blocks: list[Block] = []
        self._claim = threading.Lock()
        self.error: Exception | None = None

    @property
    def waiting(self) -> bool:
        return not self._claim.locked()

    def run(self) -> None:
        """Fetch, unless another thread has begun to."""
        load = self._load
        if load is None or not self._claim.acquire(False):
            return
        blocks, size, done = self._blocks, self._store.block_size, 0
        try:
            n = sum(block.charge or size for block in blocks)
            for piece in load(blocks[0].index * size, n):
                datas = [piece[at : at + size] for at in range(0, len(piece), size)]
                self._store._settle(zip(blocks[done:], datas, strict=False))
                done += len(datas)
        except Exception as error:
            self.error = error
        finally:
            if done < len(blocks):
                self._store._settle((block, None) for block in blocks[done:])
            self._blocks, self._load = [], None

    def cancel(self) -> None:
        """Give the blocks up, unless a thread has begun to fetch them."""
        if self._claim.acquire(False):
            self._store._settle((block, None) for block in self._blocks)
            self._blocks, self._load = [], None


class BlockStore:
    """Thread-safe. A key names one version of one file."""

    def __init__(self, block_size: int, max_bytes: int) -> None:
        self.block_size, self.max_bytes = block_size, max_bytes
        full = max_bytes // max(1, block_size)
        self._max_blocks = max(_MIN_BLOCK_LIMIT, 2 * full)  # tiny files cost more than their bytes
        self._in_use = full // 32  # the newest passed blocks may still be under a scan's cursor
        self._lock = fork.lock()
        self._settled = threading.Condition(self._lock)
        self._files: dict[Hashable, dict[int, Block]] = {}
        self._main: OrderedDict[Block, None] = OrderedDict()
        self._passed: OrderedDict[Block, None] = OrderedDict()
        self._held = self._hits = self._misses = self._evictions = self._fetched = 0
        fork.repair(self)

    def after_fork(self) -> None:
        self._settled = threading.Condition(self._lock)
        self._settle([(b, None) for b in (*self._main, *self._passed) if b.data is None])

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
        following = -1
        with self._lock:
            file = self._files.setdefault(key, {})
            for index in indexes:
                block = file.get(index)
                if block is None:
                    if index != following or not index % span:
                        fetches.append(Fetch(self, load))
                    following = index + 1
                    charge = min(self.block_size, size - index * self.block_size) if size else 0
                    block = Block(key, index, charge, fetches[-1])
                    fetches[-1]._blocks.append(block)
                    block.queue = self._main
                    self._main[block] = None
                    self._held += charge
                    file[index] = block
                    self._misses += not ahead
                else:
                    self._hits += not ahead
                if not ahead:
                    self._use(block, scan)
                elif block.queue is self._passed:  # wanted again: not the first to go any more
                    self._move(block, self._main)
                blocks.append(block)
            if not file:
                del self._files[key]
            self._trim()
        return blocks, fetches

    def wait(self, block: Block) -> Data | None:
        """A claimed block's bytes, or None if its Fetch failed or was cancelled."""
        fetch = block.fetch
        if fetch is not None:
            fetch.run()
            with self._lock:
                while block.fetch is not None:
                    self._settled.wait(NAP)
        return block.data

    def drop_passed(self, key: Hashable, indexes: Iterable[int]) -> None:
        with self._lock:
            file = self._files.get(key, {})
            for index in indexes:
                block = file.get(index)
                if block is not None and block.queue is self._passed:
                    self._unlink(block)
                    self._evictions += 1

    def remove_file(self, key: Hashable) -> None:
        """Drop a file's blocks. Those in flight reach their readers, and stay out."""
        with self._lock:
            for block in list(self._files.get(key, {}).values()):
                self._unlink(block)

    def flush(self) -> None:
        with self._lock:
            for key in list(self._files):
                self.remove_file(key)

    def _settle(self, arrivals: Iterable[tuple[Block, Data | None]]) -> None:
        with self._lock:
            for block, data in arrivals:
                block.data, block.fetch = data, None
                if block.queue is None:
                    continue
                if data is None:
                    self._unlink(block)
                else:
                    self._held += len(data) - block.charge
                    block.charge = len(data)
            self._trim()
            self._settled.notify_all()

    def _use(self, block: Block, scan: object) -> None:
        if scan is not None and (block.user is None or block.user is scan):
            block.user = scan
            self._move(block, self._passed)
        else:
            if type(block.data) is memoryview:
                block.data = bytes(block.data)
            block.user = _HOT
            self._move(block, self._main)

    def _move(self, block: Block, queue: OrderedDict[Block, None]) -> None:
        if block.queue is queue:
            queue.move_to_end(block)
        elif block.queue is not None:
            del block.queue[block]
            block.queue = queue
            queue[block] = None

    def _unlink(self, block: Block) -> None:
        if block.queue is not None:
            del block.queue[block]
            block.queue = None
            self._held -= block.charge
            file = self._files[block.key]
            del file[block.index]
            if not file:
                del self._files[block.key]

    def _trim(self) -> None:
        main, passed = self._main, self._passed
        while self._held > self.max_bytes or len(main) + len(passed) > self._max_blocks:
            self._unlink(next(iter(passed if len(passed) > self._in_use or not main else main)))
            self._evictions += 1
