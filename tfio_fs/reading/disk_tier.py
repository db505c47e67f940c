"""Reading through the disk cache.

An entry is a whole aligned request, as a scan fetches them, or else a single piece.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial

from tfio_fs.caches.disk import PIECE, DiskCache
from tfio_fs.filesystem import Reader, filled
from tfio_fs.logic import ranges

_REQUEST = 2 << 20  # part of the format


class DiskReader(Reader):
    def __init__(self, source: Reader, disk: DiskCache, name: list[str]) -> None:
        self._source, self._disk = source, disk
        self._key = json.dumps(name) + json.dumps([source.stat.version, source.stat.size])
        self.stat, self.ready = source.stat, source.ready
        #: Whether the disk had the last whole request that was looked for.
        self.is_hitting = False

    def read(self, offset: int, n: int) -> bytes:
        return filled(n, partial(self.read_into, offset))

    def read_stored(self) -> bytes | None:
        """The whole file, if it is one entry on the disk."""
        size = self.stat.size
        whole = memoryview(bytearray(size))
        return bytes(whole) if self._disk.read_into(self._name(0, size), size, 0, whole) else None

    def pieces(self, offset: int, n: int, size: int) -> Iterator[bytes]:
        if n <= PIECE:
            yield self.read(offset, n)
            return
        name, length = self._request_at(offset)
        whole = not offset % _REQUEST and n == length and not size % PIECE and self._disk.admits(n)
        if not whole or self._disk.has(name) or self._disk.has(self._name(offset, PIECE)):
            yield self.read(offset, n)
            return
        self.is_hitting = False
        arrived = []  # a scan's usual case: pass the bytes on as they come
        for piece in self._source.pieces(offset, n, size):
            arrived.append(piece)
            if not (n := n - len(piece)):  # before the reader can finish, and perhaps exit
                self._disk.write(name, *arrived)
            yield piece

    def read_into(self, offset: int, buffer: memoryview) -> None:
        for start, end in ranges.split(offset, offset + len(buffer), _REQUEST):
            view = buffer[start - offset : end - offset]
            low, high = start - start % PIECE, min(self.stat.size, end + -end % PIECE)
            if (low, high) == (start, end):
                self._read_pieces(start, view)
            else:
                whole = memoryview(bytearray(high - low))
                self._read_pieces(low, whole)
                view[:] = whole[start - low : end - low]

    def _name(self, offset: int, n: int) -> str:
        return f"{self._key}{offset}+{n}"

    def _request_at(self, offset: int) -> tuple[str, int]:
        """The name and size of the aligned request that holds an offset."""
        base = offset - offset % _REQUEST
        size = min(_REQUEST, self.stat.size - base)
        return self._name(base, size), size

    def _read_pieces(self, start: int, view: memoryview) -> None:
        """Whole pieces, within one aligned request."""
        disk, (request, size) = self._disk, self._request_at(start)
        self.is_hitting = disk.read_into(request, size, start % _REQUEST, view)
        if self.is_hitting:
            return
        pieces = [view[at : at + PIECE] for at in range(0, len(view), PIECE)]
        names = [self._name(start + i * PIECE, len(piece)) for i, piece in enumerate(pieces)]
        for found, (name, piece) in enumerate(zip(names, pieces, strict=True)):
            if not disk.read_into(name, len(piece), 0, piece):
                self._source.read_into(start + found * PIECE, view[found * PIECE :])
                break
        else:
            return
        if len(view) == size and disk.admits(size):
            disk.write(request, view)
        else:
            for name, piece in zip(names[found:], pieces[found:], strict=True):
                disk.write(name, piece)

    def fileno(self) -> int:
        return self._source.fileno()

    def close(self) -> None:
        self._source.close()
