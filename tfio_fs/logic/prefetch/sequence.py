"""Files that are opened in the order of a listing.

A worker may take every nth file, or every nth batch of files. Several threads may open them
slightly out of turn.
"""

from __future__ import annotations

import itertools
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

_OUT_OF_TURN = 8
_MOST_NAMES = 2_000_000


class Sequence:
    """Guesses the next positions from those that are opened."""

    def __init__(self) -> None:
        self._last, self._step = -2, 0
        self._in_a_row = 0  # equal steps, which make a batch
        self._recent: deque[int] = deque(maxlen=4 * _OUT_OF_TURN)
        self._expected: deque[int] = deque()
        self._later: Iterator[int] = iter(())
        #: How many guesses in a row have been right.
        self.streak = 0

    def opened(self, position: int, most: int) -> list[int]:
        """Up to `most` positions that will probably follow."""
        if position in self._recent:
            return []
        self._recent.append(position)
        step, batch = position - self._last, self._in_a_row + 1
        if position in itertools.islice(self._expected, _OUT_OF_TURN):
            while (passed := self._expected.popleft()) != position:
                self._recent.append(passed)
            self.streak += 1
        else:
            self._guess_afresh(position, step, batch)
        self._in_a_row = self._in_a_row + 1 if step == self._step else 1
        self._last, self._step = position, step
        count = min(most, 4 * self.streak * self.streak)
        self._expected += itertools.islice(self._later, max(0, count - len(self._expected)))
        return list(self._expected)

    def _guess_afresh(self, position: int, step: int, batch: int) -> None:
        steps: Iterable[int] = ()
        if self._step == 1 and batch > 1 and step > 1:
            steps = itertools.cycle([1] * (batch - 1) + [step])
        elif step == 1 or step == self._step > 0:
            steps = itertools.repeat(step)
        self._later = itertools.accumulate(steps, initial=position)
        next(self._later)
        self._expected.clear()
        self.streak = 1


def _kind(name: str) -> str:
    """The ending without its digits, so that `a.tfrecord-00001` is like `a.tfrecord-00002`."""
    _, dot, ending = name.rpartition(".")
    return re.sub(r"\d", "", ending) if dot and "/" not in ending else ""


class Listing:
    """Names that were given to the user. Each kind is a sequence, as programs often want one."""

    def __init__(self) -> None:
        self._names: defaultdict[str, list[str]] = defaultdict(list)
        self._sequences: defaultdict[str, Sequence] = defaultdict(Sequence)
        self._unsorted: set[str] = set()
        self._room = _MOST_NAMES

    def add(self, names: Iterable[str]) -> None:
        for name in itertools.islice(names, self._room):
            alike = self._names[kind := _kind(name)]
            if alike and name < alike[-1]:
                self._unsorted.add(kind)
            alike.append(name)
            self._room -= 1

    def after(self, name: str, most: int) -> tuple[list[str], int] | None:
        """The names likely to follow, and the streak of right guesses. None if it is not here."""
        names = self._names.get(kind := _kind(name), [])
        if kind in self._unsorted:
            self._unsorted.discard(kind)
            names.sort()
        position = bisect_left(names, name)
        if names[position : position + 1] != [name]:
            return None
        sequence = self._sequences[kind]
        coming = sequence.opened(position, most)
        return [names[each] for each in coming if each < len(names)], sequence.streak
