"""How fast a store answers, how fast a program reads, and the sizes that follow."""

from __future__ import annotations

from tfio_fs.logic.sizes import KIB, MIB

#: The smallest full request, since each also costs CPU time and money. Larger ones are multiples.
UNIT = 2 * MIB

_LARGEST_REQUEST = 8 * MIB
_MIN_WINDOW = 8 * MIB
_FORGETTING = 0.99  # what is left of a best measurement after each worse one
_FASTEST_READER = 1.6e9  # bytes a second: about what Python can take in
_PACE_BYTES = 32 * MIB


class Link:
    """One connection to a store, at its best. Worse figures mostly show this process's own load."""

    def __init__(self) -> None:
        #: Seconds to a first byte, and bytes a second after it. At first, typical for a cloud.
        self.latency, self.bandwidth = 0.03, 80e6
        self._has_latency = self._has_bandwidth = False

    def answered(self, seconds: float) -> None:
        self.latency = min(seconds, self.latency / _FORGETTING) if self._has_latency else seconds
        self._has_latency = True

    def carried(self, count: int, seconds: float) -> None:
        """A request for `count` bytes has taken so long in all."""
        if count < MIB:
            if seconds < self.latency:
                self.answered(seconds)
            return
        rate = count / max(seconds - self.latency, seconds / 8, 1e-6)
        self.bandwidth = max(rate, self.bandwidth * _FORGETTING) if self._has_bandwidth else rate
        self._has_bandwidth = True

    @property
    def round_trip_bytes(self) -> int:
        """What a connection carries in the time of one round trip."""
        return int(self.latency * self.bandwidth)

    @property
    def request_size(self) -> int:
        """One that takes about as long to arrive as to begin."""
        size = UNIT
        while size < _LARGEST_REQUEST and 2 * size <= self.round_trip_bytes:
            size *= 2
        return size

    @property
    def gap(self) -> int:
        """The bytes worth fetching between two ranges, to save a request."""
        return min(UNIT, max(128 * KIB, self.round_trip_bytes // 4))

    @property
    def price_of_miss(self) -> int:
        """The bytes that it is worth wasting to save a round trip."""
        return min(MIB, max(256 * KIB, self.round_trip_bytes // 8))

    def window(self, rate: float) -> int:
        """The bytes to have on their way, so that a reader at this rate need not wait."""
        seconds = self.latency + self.request_size / self.bandwidth
        return max(_MIN_WINDOW, int(min(_FASTEST_READER, 3 * rate) * seconds))


class Pace:
    """The rate at which a program reads, leaving out the time that it is kept waiting."""

    def __init__(self) -> None:
        self._bytes, self._seconds, self._served_at = 0, 0.0, 0.0

    def asked(self, count: int, now: float) -> None:
        if self._served_at:
            self._bytes += count
            self._seconds += max(0.0, now - self._served_at)
        if self._bytes > _PACE_BYTES:
            self._bytes, self._seconds = self._bytes // 2, self._seconds / 2

    def served(self, now: float) -> None:
        self._served_at = now

    @property
    def rate(self) -> float:
        return self._bytes / self._seconds if self._bytes >= MIB / 2 and self._seconds else 1e12
