"""What to fetch before it is asked for.

One policy serves one handle. It is told of reads and misses, and answers with byte ranges.

- A read that starts where an earlier one ended continues a *stream*. The window ahead of a stream
  grows with the square of what it has read, and more slowly after windows have been abandoned.
- Reads an equal distance apart, backwards too, are a *stride*, and are followed likewise.
- Reads that keep moving forward and take a tenth of what they pass, as of some columns in a table,
  are a stream too.
- A third miss in one neighbourhood fetches the neighbourhood.
- A small file that keeps missing is fetched whole.
"""

from __future__ import annotations

from collections import deque

from tfio_fs.logic.ranges import Range

MIB = 1 << 20
#: The size and alignment of a request. It takes about as long to arrive as a round trip takes.
REQUEST = 2 * MIB
HEAD = 512 * 1024

_MIN_RUN = 128 * 1024  # a header and its record are not yet a stream
_RAMP = 4096  # so 128 KiB read earns a window of 4 MiB, and 512 KiB one of 64 MiB
_MAX_STREAMS = 64
_MAX_STRIDES_AHEAD = 48
_TAIL = 8192  # a buffered file follows a read with one to fill its buffer
_MAX_SKIP = 16 * MIB
_NEAR = 2 * MIB
_BYTES_PER_MISS = 16 * MIB  # of a small file, before it is fetched whole


class Habits:
    """What the handles of one Env know of each other. A lost update only costs a little speed."""

    def __init__(self) -> None:
        #: How far streams have lately kept their promise.
        self.trust = 1.0
        #: The handles that are reading ahead, which divide the room for it.
        self.streams: set[int] = set()
        #: What a file object asks for as it opens: more while small files are being read whole.
        self.head = HEAD

    def kept(self) -> None:
        self.trust = min(1.0, self.trust * 4)

    def broken(self) -> None:
        self.trust = max(2.0**-12, self.trust / 16)


class _Stream:
    __slots__ = ("end", "frontier", "start")

    def __init__(self, start: int) -> None:
        self.start = self.end = self.frontier = start


class ReadAhead:
    """Not thread-safe."""

    def __init__(
        self, size: int, block_size: int, habits: Habits, from_start: bool = False
    ) -> None:
        """`from_start` takes a first read at offset 0 for a stream."""
        self._size, self._block, self._habits = size, block_size, habits
        #: Streams by the block that their next read would start in, oldest first.
        self._streams = {0: _Stream(0)} if from_start else {}
        self._active: set[_Stream] = set()  # those with a window, seen since the last seek
        self._certain = False
        self._offset = self._jump = self._stride = self._strides = self._strides_ahead = 0
        self._skim, self._skimmed, self._skips = _Stream(0), 0, 0
        self._misses: deque[int] = deque(maxlen=64)
        self._whole_fetched = False
        #: Whether the last read was part of a stream.
        self.streaming = False

    def expect_scan(self) -> None:
        self._certain = True

    def on_read(self, offset: int, end: int, window: int) -> list[Range]:
        """The ranges to fetch, so that no more than about `window` bytes wait to be read."""
        first = offset // self._block
        stream = self._streams.pop(first, None) or self._streams.pop(first - 1, None)
        self.streaming = stream is not None and end - stream.start >= _MIN_RUN
        jumped = stream is None
        skimming = self._skims(offset, end, jumped)
        if stream is None:
            stream = _Stream(offset)
            if not skimming:
                self.on_stop()
            if len(self._streams) >= _MAX_STREAMS:
                del self._streams[next(iter(self._streams))]
        self._streams[end // self._block] = stream
        if skimming:
            self.streaming, stream = True, self._skim
        if self.streaming:
            return self._ahead_of(stream, end, window)
        return self._along_stride(offset, end, window) if jumped else []

    def on_stop(self) -> None:
        """The reader has gone elsewhere, or closed the file."""
        if any(stream.frontier - stream.end > stream.end - stream.start for stream in self._active):
            self._habits.broken()
        elif self._active:
            self._habits.kept()
        self._active.clear()

    def _skims(self, offset: int, end: int, jumped: bool) -> bool:
        if offset < self._offset or offset - self._offset > _MAX_SKIP:
            self._skim, self._skimmed, self._skips = _Stream(offset), 0, 0
        self._offset = offset
        self._skimmed += end - offset
        self._skips += jumped
        return self._skips > 6 and self._skimmed * 10 >= end - self._skim.start

    def _ahead_of(self, stream: _Stream, end: int, window: int) -> list[Range]:
        self._active.add(stream)
        stream.end, run = end, end - stream.start
        window //= len(self._active)
        if not self._certain:
            window = min(window, max(2 * run, int(run * run / _RAMP * self._habits.trust)))
        # Whole requests, or half windows where those are smaller, rather than a block each time.
        step = max(1, min(REQUEST, window // 2))
        target = min(self._size, (end + window) // step * step)
        start = max(stream.frontier, end)
        if target <= start:
            return []
        stream.frontier = target
        return [(start, target)]

    def _along_stride(self, offset: int, end: int, window: int) -> list[Range]:
        stride, self._jump = offset - self._jump, offset
        end += _TAIL
        length = end - offset
        backwards = -(length + 2 * self._block) <= min(stride, self._stride) and (
            max(stride, self._stride) < 0
        )
        if not stride or not (backwards or stride == self._stride):
            self._stride, self._strides, self._strides_ahead = stride, 0, 0
            return []
        self._strides += 1
        self._strides_ahead = done = max(0, self._strides_ahead - 1)
        if self._strides < 2:
            return []
        if backwards:
            stride = self._stride
            wanted = min(8 * self._strides, window // -stride)
        else:
            wanted = min(4 * self._strides, _MAX_STRIDES_AHEAD, window // (length + self._block))
        if done > wanted * 3 // 4:
            return []
        self._strides_ahead = wanted
        if backwards:
            return [(offset + wanted * stride, offset)]
        return [(offset + i * stride, end + i * stride) for i in range(done + 1, wanted + 1)]

    def on_miss(self, offset: int, window: int) -> list[Range]:
        """The ranges to fetch because the read at `offset` had to wait for the store."""
        if self.streaming:
            return []
        near = [miss for miss in self._misses if abs(miss - offset) <= _NEAR]
        self._misses.append(offset)
        keeps_missing = len(self._misses) >= max(3, self._size / _BYTES_PER_MISS)
        if keeps_missing and self._size <= window and not self._whole_fetched:
            self._whole_fetched = True
            return [(0, self._size)]
        if len(near) < 2:
            return []
        reach = min(_NEAR, window // 8)
        centre = (sum(near) + offset) // (len(near) + 1)
        return [(min(offset, centre) - reach, max(offset, centre) + reach)] if reach else []
