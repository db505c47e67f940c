"""How fast a store answers, how fast a program reads, and the sizes that follow."""

from __future__ import annotations

import math

from tfio_fs.logic.sizes import KIB, MIB

#: The smallest full request, since each also costs CPU time and money. Larger ones are multiples.
UNIT = 2 * MIB

_LARGEST_REQUEST = 8 * MIB
MIN_WINDOW = 8 * MIB
_LEAST_CONNECTIONS, _MOST_CONNECTIONS = 8, 48
#: The share of a core above which this process, and not the network, may be what is slow.
BUSY = 0.4
_FORGETTING = 0.99  # what is left of a best measurement after each worse one
_FASTEST_READER = 1.6e9  # bytes a second: about what Python can take in
#: What to plan for until more has been seen to arrive.
FIRST_RATE = _FASTEST_READER / 2
_PACE_BYTES = 64 * MIB


class Link:
    """One connection to a store, at its best. Worse figures mostly show this process's own load."""

    def __init__(self) -> None:
        #: Seconds to a first byte, and bytes a second after it. At first, typical for a cloud.
        self.latency, self.bandwidth = 0.03, 80e6
        self._has_latency = self._has_bandwidth = False

    def answered(self, seconds: float) -> None:
        self.latency = min(seconds, self.latency / _FORGETTING) if self._has_latency else seconds
        self._has_latency = True

    def carried(self, count: int, seconds: float, cpu_seconds: float = 0.0) -> None:
        """A request for `count` bytes has taken so long, and the process so much CPU time."""
        if count < MIB:
            if seconds < self.latency:
                self.answered(seconds)
            return
        rate = count / max(seconds - self.latency, seconds / 8, 1e-6)
        if cpu_seconds > seconds * BUSY:  # then the link may be much faster than it looked
            self.bandwidth = max(rate, self.bandwidth)
        else:
            best = self.bandwidth * _FORGETTING if self._has_bandwidth else 0
            self.bandwidth, self._has_bandwidth = max(rate, best), True

    @property
    def round_trip_bytes(self) -> int:
        """What a connection carries in the time of one round trip."""
        return int(self.latency * self.bandwidth)

    @property
    def request_size(self) -> int:
        """One that keeps its connection busy for over half of its time."""
        size = UNIT
        while size < _LARGEST_REQUEST and size < self.round_trip_bytes:
            size *= 2
        return size

    def split(self, count: int) -> int:
        """The request size for so many bytes that are wanted at once.

        A connection costs a handshake, so they go over no more than Python can take in from.
        """
        connections = min(_MOST_CONNECTIONS, math.ceil(_FASTEST_READER / self.bandwidth))
        units = math.ceil(count / max(_LEAST_CONNECTIONS, connections) / UNIT)
        return min(units * UNIT, 2 * _LARGEST_REQUEST)

    @property
    def gap(self) -> int:
        """The bytes worth fetching between two ranges, to save a request."""
        return min(UNIT, max(128 * KIB, self.round_trip_bytes // 8))

    @property
    def price_of_miss(self) -> int:
        """The bytes that it is worth wasting to save a round trip."""
        return min(MIB, max(256 * KIB, self.round_trip_bytes // 8))

    def window(self, rate: float) -> int:
        """The bytes to have on their way, so that a reader at this rate need not wait."""
        seconds = self.latency + self.request_size / self.bandwidth
        return max(MIN_WINDOW, int(min(_FASTEST_READER, rate) * seconds))


class Pace:
    """The rate for which to fetch ahead of a program."""

    def __init__(self) -> None:
        self._bytes, self._served_at, self._asked_at = 0, 0.0, 0.0
        self._own_seconds = self._all_seconds = 0.0  # without and with the time that it waits

    def asked(self, count: int, now: float) -> None:
        if self._served_at:
            self._bytes += count
            self._own_seconds += max(0.0, now - self._served_at)
            self._all_seconds += max(0.0, now - self._asked_at)
        self._asked_at = now
        if self._bytes > _PACE_BYTES:
            self._bytes //= 2
            self._own_seconds /= 2
            self._all_seconds /= 2

    def served(self, now: float) -> None:
        self._served_at = now

    @property
    def rate(self) -> float:
        """Three times what it could read, but only twice what it gets: that may be the limit."""
        if self._bytes < MIB / 2 or not (self._own_seconds and self._all_seconds):
            return FIRST_RATE
        could, gets = self._bytes / self._own_seconds, self._bytes / self._all_seconds
        return min(3 * could, max(FIRST_RATE, 2 * gets))
