"""Telling a request that is much slower than its peers from a server that is slow or down."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable

#: The least wait before a request is sent again: alone, and once many others have overtaken it.
_SECONDS_ALONE, _SECONDS_OVERTAKEN = 1.0, 0.25
_MANY = 8
_SLOWER = 3  # a straggler has waited so many times longer than nine in ten of its peers
_SLOWEST_RATE = 16_000  # bytes a second, with no peers to compare
#: A request that is sent again costs 1 from a budget, to which each answer adds a little.
_EARNED_PER_ANSWER, _FIRST_BUDGET, _MOST_SAVED = 0.05, 3.0, 10.0
_CALM_SECONDS = 2.0  # after a failure, nothing is sent again for so long


class Stragglers:
    """For one server. Thread-safe; a lost update costs at most a request."""

    def __init__(self) -> None:
        self._waits: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=64))
        self._rates: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=16))
        self._budget = _FIRST_BUDGET
        self._failed_at = -_CALM_SECONDS
        #: How many requests have been answered.
        self.answers = 0
        #: The requests that have kept their senders waiting.
        self.late: set[Hashable] = set()

    def answered(self, kind: str, seconds: float) -> None:
        self._waits[kind].append(seconds)
        self.answers += 1
        self._budget = min(_MOST_SAVED, self._budget + _EARNED_PER_ANSWER)

    def moved(self, kind: str, count: int, seconds: float) -> None:
        """A body of `count` bytes has arrived or left."""
        self._rates[kind].append(count / max(seconds, 1e-3))

    def failed(self, now: float) -> None:
        self._failed_at = now

    def resends_silent(
        self, request: Hashable, kind: str, waited: float, overtaken: int, now: float
    ) -> bool:
        """Whether to send again a request that has had no answer, while `overtaken` others have."""
        if waited < _SECONDS_OVERTAKEN * 0.75:
            return False
        waits = sorted(self._waits[kind])
        usual = waits[len(waits) * 9 // 10] if waits else 0.0
        if waited > usual:
            self.late.add(request)
        least = _SECONDS_OVERTAKEN if min(overtaken, len(waits)) >= _MANY else _SECONDS_ALONE
        return waited >= max(least, _SLOWER * usual) and self._spends(overtaken, now)

    def resends_slow(
        self, request: Hashable, kind: str, rate: float, overtaken: int, now: float
    ) -> bool:
        """Whether to give up on a body that moves at `rate` bytes a second."""
        rates = sorted(self._rates[kind])
        if rate >= max(_SLOWEST_RATE, rates[len(rates) // 2] / 10 if rates else 0):
            return False
        self.late.add(request)
        return self._spends(overtaken, now)

    def _spends(self, overtaken: int, now: float) -> bool:
        """Pay for one more request, unless it is the whole server that is slow or failing."""
        many_are_late = len(self.late) > (_MANY if overtaken else 2)
        if self._budget < 1 or many_are_late or now - self._failed_at < _CALM_SECONDS:
            return False
        self._budget -= 1
        return True
