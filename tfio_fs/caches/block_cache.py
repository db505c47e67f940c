"""TensorFlow's block cache interface, for use without an Env."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from tfio_fs.caches.blocks import BlockStore, CacheStats
from tfio_fs.errors import InternalError, InvalidArgumentError, OutOfRangeError
from tfio_fs.runtime import fork

_MAX_SIGNATURES = 65536


class BlockCache:
    """An LRU cache of aligned blocks in front of `fetcher(file, offset, n)`. Thread-safe.

    A short answer from the fetcher means end of file. A file's blocks all go once its oldest is
    more than `max_staleness` seconds old; None means never.
    """

    def __init__(
        self,
        block_size: int,
        max_bytes: int,
        fetcher: Callable[[Any, int, int], bytes],
        max_staleness: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if min(block_size, max_bytes, max_staleness or 0) < 0:
            raise InvalidArgumentError("block_size, max_bytes and max_staleness cannot be negative")
        self._blocks = BlockStore(block_size, max_bytes)
        self._fetcher, self._max_staleness, self._clock = fetcher, max_staleness, clock
        self._lock = fork.lock()
        self._born: OrderedDict[Hashable, float] = OrderedDict()  # oldest first
        self._signatures: OrderedDict[Hashable, object] = OrderedDict()

    @property
    def enabled(self) -> bool:
        return self._blocks.enabled

    @property
    def size(self) -> int:
        """The bytes held."""
        return self.stats().bytes_held

    def stats(self) -> CacheStats:
        self._prune()
        return self._blocks.stats()

    def read(self, file: Hashable, offset: int, n: int) -> bytes:
        """Up to `n` bytes: fewer at the end of the file, and OutOfRangeError if there are none."""
        if offset < 0 or n < 0:
            raise InvalidArgumentError(f"offset {offset} and length {n} cannot be negative")
        if not n:
            return b""
        if self.enabled and n <= self._blocks.max_bytes:
            data = b"".join(self._slices(file, offset, offset + n))
        else:
            data = self._fetch(file, offset, n)
        if not data:
            raise OutOfRangeError(f"offset {offset} is at or past the end of {file!r}")
        return data

    def validate_signature(self, file: Hashable, signature: object) -> bool:
        """Remember `signature`. If it has changed, drop the file and return False."""
        with self._lock:
            unchanged = self._signatures.pop(file, signature) == signature
            self._signatures[file] = signature
            if not unchanged:
                self.remove_file(file)
            if len(self._signatures) > _MAX_SIGNATURES:
                self.remove_file(self._signatures.popitem(last=False)[0])
        return unchanged

    def remove_file(self, file: Hashable) -> None:
        self._blocks.remove_file(file)

    def flush(self) -> None:
        self._blocks.flush()

    def _fetch(self, file: Hashable, offset: int, n: int) -> bytes:
        data = bytes(self._fetcher(file, offset, n))
        if len(data) > n:
            raise InternalError(f"asked for {n} bytes of {file!r}, the fetcher gave {len(data)}")
        self._blocks.count(fetched=len(data))
        return data

    def _slices(self, file: Hashable, start: int, end: int) -> Iterator[bytes]:
        size = self._blocks.block_size
        self._prune()
        for index in range(start // size, (end - 1) // size + 1):
            data = self._block(file, index)
            yield data[max(0, start - index * size) : end - index * size]
            if len(data) < size:
                return

    def _block(self, file: Hashable, index: int) -> bytes:
        def load(offset: int, n: int) -> Iterator[bytes]:
            data = self._fetch(file, offset, n)
            if len(data) < n and self._holds_later(file, index):
                self.remove_file(file)
                raise InternalError(f"{file!r} ends at {offset + len(data)}, yet more is cached")
            yield data

        while True:
            with self._lock:
                if self._max_staleness is not None and file not in self._blocks:
                    self._born.pop(file, None)
                    self._born[file] = self._clock()
                (block,), own = self._blocks.claim(file, [index], load)
            data = self._blocks.wait(block)
            for fetch in own:
                fetch.result()
            if data is not None or own:  # an empty answer is not kept
                return bytes(data or b"")

    def _holds_later(self, file: Hashable, index: int) -> bool:
        return any(i > index and self._blocks.get(file, i) for i in self._blocks.indexes(file))

    def _prune(self) -> None:
        with self._lock:
            while self._born and self._max_staleness is not None:
                file, born = next(iter(self._born.items()))
                if file in self._blocks and self._clock() - born <= self._max_staleness:
                    return
                del self._born[file]
                self.remove_file(file)
